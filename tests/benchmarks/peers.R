# Print the CPU seconds that R mice takes. Arguments: a CSV file, imputations, cycles.
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
frame <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
# The defaults are pmm for numbers and logistic models for factors. On whole frames they stop with
# an error, unless the numbers are standardized and the multinomial models may be larger.
frame[] <- lapply(frame, function(x) if (is.numeric(x) && sd(x, TRUE) > 0) c(scale(x)) else x)
work <- function(data, m, cycles) {
  suppressWarnings(mice(data, m, maxit = cycles, printFlag = FALSE, nnet.MaxNWts = 1e5))
}
invisible(work(nhanes2, 1, 1))
used <- system.time(work(frame, as.integer(arguments[2]), as.integer(arguments[3])))
cat(used[["user.self"]] + used[["sys.self"]])
