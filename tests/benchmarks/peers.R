# Print the CPU seconds that R takes. Arguments: a CSV file, a method, imputations, cycles.
arguments <- commandArgs(trailingOnly = TRUE)
frame <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
method <- arguments[2]
m <- as.integer(arguments[3])
cycles <- as.integer(arguments[4])

if (method == "ensemble") {
  suppressMessages(library(SuperLearner))
  frame <- na.omit(frame)
  learners <- c("SL.mean", "SL.glm", "SL.loess", "SL.gam", "SL.nnet")
  work <- function(m, cycles) {
    for (i in seq_len(m * cycles)) for (name in c("x2", "y")) {
      SuperLearner(frame[[name]], frame[names(frame) != name], SL.library = learners)
    }
  }
  invisible(suppressWarnings(suppressMessages(capture.output(work(1, 1)))))
} else {
  suppressMessages(library(mice))
  work <- function(m, cycles, data = frame) {
    # The method goes to numeric columns, and factors get mice's own default.
    methods <- c(method, "logreg", "polyreg", "polr")
    if (method == "rf") methods[] <- "rf"
    mice(data, m, maxit = cycles, defaultMethod = methods, printFlag = FALSE, num.threads = 1)
  }
  invisible(suppressWarnings(work(1, 1, nhanes2))) # Loads what the method needs.
}
used <- system.time(suppressWarnings(capture.output(invisible(work(m, cycles)))))
cat(used[["user.self"]] + used[["sys.self"]])
