# Impute a CSV file, and write the sets one below the other in its place.
# Arguments: the file, a method, the imputations, and a formula for smcfcs and jomo.
arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[2]
m <- as.integer(arguments[3])

by_mice <- function(frame) {
  methods <- if (method == "cart") rep("cart", 4) else c("pmm", "logreg", "polyreg", "polr")
  mice::complete(mice::mice(frame, m, maxit = 10, defaultMethod = methods, printFlag = FALSE), "all")
}

by_smcfcs <- function(frame) {
  outcome <- all.vars(as.formula(arguments[4]))[1]
  methods <- sapply(frame, function(x) if (!anyNA(x)) "" else if (is.factor(x)) "logreg" else "norm")
  methods[outcome] <- ""
  family <- if (length(unique(frame[[outcome]])) == 2) "logistic" else "lm"
  smcfcs::smcfcs(frame, family, arguments[4], unname(methods), m = m)$impDatasets
}

by_jomo <- function(frame) {
  level <- sapply(frame, function(x) 1 + all(tapply(x, frame$id, function(own) length(unique(own)) == 1)))
  level["id"] <- 1
  long <- jomo::jomo.lmer(as.formula(arguments[4]), frame, level = level, nburn = 300,
                          nbetween = 100, nimp = m, output = 0)
  names(long)[names(long) == "id"] <- "row"
  long$id <- as.integer(as.character(long$clus))
  lapply(split(long, long$Imputation)[-1], function(own) own[order(own$row), names(frame)])
}

impute <- switch(method, smcfcs = by_smcfcs, jomo = by_jomo, by_mice)
set.seed(1)
sets <- impute(read.csv(arguments[1], stringsAsFactors = TRUE))
write.csv(do.call(rbind, sets), arguments[1], row.names = FALSE)
