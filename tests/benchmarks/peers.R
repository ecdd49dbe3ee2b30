# Print the CPU seconds that R mice takes. Arguments: a CSV file, imputations, cycles.
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
frame <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
# The defaults are pmm for numbers and logistic models for factors. The larger limit lets the
# multinomial ones run, and a ridge keeps collinear predictors from stopping the run.
work <- function(data, m, cycles) {
  suppressWarnings(mice(data, m, maxit = cycles, printFlag = FALSE, nnet.MaxNWts = 1e5,
                        ls.meth = if (length(arguments) > 3) "ridge" else "qr"))
}
invisible(work(nhanes2, 1, 1))
used <- system.time(work(frame, as.integer(arguments[2]), as.integer(arguments[3])))
cat(used[["user.self"]] + used[["sys.self"]])
