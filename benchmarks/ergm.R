# Fits one model with R's ergm at its defaults. For each seed, prints CPU seconds, estimates and
# standard errors.
suppressMessages(library(ergm))
job <- jsonlite::fromJSON(commandArgs(TRUE)[1])
first_mode <- if (is.null(job$nodes$bipartite)) FALSE else sum(job$nodes$bipartite == 0)
net <- network.initialize(job$n, directed = job$directed, bipartite = first_mode)
net <- add.edges(net, job$edges[, 1] + 1, job$edges[, 2] + 1)
for (name in setdiff(names(job$nodes), "bipartite")) net %v% name <- job$nodes[[name]]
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
