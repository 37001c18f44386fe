# Fits one model with R's ergm at its defaults. For each seed, prints CPU seconds, estimates and
# standard errors. The argument is a folder that networks.py has filled.
suppressMessages(library(ergm))
setwd(commandArgs(TRUE)[1])
job <- dget("job.R")
nodes <- read.csv("nodes.csv", check.names = FALSE)
edges <- read.csv("edges.csv") + 1
first_mode <- if (is.null(nodes$bipartite)) FALSE else sum(nodes$bipartite == 0)
net <- network.initialize(nrow(nodes), directed = job$directed == 1, bipartite = first_mode)
net <- add.edges(net, edges[[1]], edges[[2]])
for (name in setdiff(names(nodes)[-1], "bipartite")) net %v% name <- nodes[[name]]
for (node in job$non_respondents) net[node + 1, -(node + 1)] <- NA

model <- as.formula(paste("net ~", job$formula))
constraints <- as.formula(paste("~", if (is.null(job$constraints)) "." else job$constraints))
for (seed in job$seeds) {
  set.seed(seed)
  time <- system.time(fit <- suppressWarnings(suppressMessages(
    ergm(model, constraints = constraints, offset.coef = job$offset_coef, eval.loglik = FALSE)
  )))
  cat(time[["user.self"]] + time[["sys.self"]], coef(fit), sqrt(diag(vcov(fit))), "\n")
}
