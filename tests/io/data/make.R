# Writes the R files beside this script, from made-up data: Rscript make.R
# The last one needs igraph, and the others statnet's network and networkDynamic.

if (requireNamespace("networkDynamic", quietly = TRUE)) {
  library(network)
  crew <- network.initialize(4, directed = TRUE)
  network.vertex.names(crew) <- c("Zoë", "Al", "Mo", "Idle")
  crew %v% "age" <- c(31, NA, 45.5, 28)
  crew %v% "deck" <- c("fore", "aft", NA, "aft")
  crew %v% "officer" <- c(TRUE, FALSE, FALSE, NA)
  add.edges(crew, c(1, 2, 4, 3, 2), c(2, 1, 1, 1, 3))
  set.edge.attribute(crew, "orders", c(3, 0, 9, 2, 1))
  delete.edges(crew, 3)
  crew[2, 3] <- NA
  crew %n% "gap" <- matrix(1:16, 4)
  crew %n% "year" <- 1907

  visits <- network(matrix(c(1, 0, 1, 1, NA, 0), 3), bipartite = 3, directed = FALSE)
  twins <- network.initialize(3, directed = FALSE, multiple = TRUE)
  network.vertex.names(twins) <- c("Pat", "Pat", "Sam")
  add.edges(twins, c(1, 2), c(2, 1))
  waves <- list(spring = crew, autumn = crew)
  changing <- networkDynamic::networkDynamic(network.list = rep(list(network(1 - diag(3))), 2))

  survey <- data.frame(
    mood = factor(c("low", "high", NA), c("low", "mid", "high"), ordered = TRUE),
    town = factor(c("Ely", "Ayr", "Ely")),
    kids = c(2L, NA, 0L),
    smokes = c(TRUE, NA, FALSE),
    code = as.character(c(100000L, NA, 7L)),
    born = as.Date(c("1990-02-03", NA, "1969-12-31")),
    row.names = c("p", "q", "r")
  )
  kinds <- matrix(c("a", "b", "c", NA), 2, dimnames = list(c("1", "2"), c("x", "y")))
  bare <- matrix(c(0L, NA, 1L, 0L), 2)
  stack <- array(1:12, c(2, 2, 3))
  thin <- Matrix::sparseMatrix(1, 2, x = 5, dims = c(2, 2), dimnames = list(c("a", "b"), c("a", "b")))
  half <- Matrix::sparseMatrix(1, 2, dims = c(2, 2), symmetric = TRUE)
  ages <- c(ann = 30, bob = 41)
  helper <- function(x) x + 1
  save(crew, visits, twins, waves, changing, survey, kinds, bare, stack, thin, half, ages, helper,
       file = "workspace.RData", compress = "xz")
  saveRDS(crew, "crew.rds", version = 2, compress = "bzip2")
  saveRDS(changing, "changing.rds")
}

if (requireNamespace("igraph", quietly = TRUE)) {
  people <- data.frame(name = c("Cy", "Ann", "Bo", "Di"), age = c(3, NA, 5, 6))
  ties <- data.frame(from = c("Ann", "Bo"), to = c("Cy", "Ann"), weight = c(2, 0.5))
  advice <- igraph::graph_from_data_frame(ties, vertices = people)
  clubs <- igraph::make_bipartite_graph(c(FALSE, TRUE, FALSE), c(1, 2, 3, 2))
  save(advice, clubs, file = "igraph.rda")
}
