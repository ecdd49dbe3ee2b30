# Writes smoothers.csv: R's loess and gam on simulated rows. Run in this folder.
# Made with R 4.5.3 and gam 1.22-7.
library(gam)
set.seed(1)
n <- 150
d <- round(data.frame(a = runif(n, -2, 2), b = rnorm(n), w = rexp(n) + 0.1), 3)
d$y <- round(sin(1.5 * d$a) + d$b^2 / 2 + d$a * d$b / 2 + rnorm(n, sd = 0.3), 3)
d$z <- rbinom(n, 1, plogis(2 * sin(1.5 * d$a) + d$b / 2))
d$loess1 <- fitted(loess(y ~ a, d, weights = w, surface = "direct"))
d$loess2 <- fitted(loess(y ~ a + b, d, weights = w, surface = "direct"))
d$loess_line <- fitted(loess(y ~ a + b, d, weights = w, span = 0.4, degree = 1, surface = "direct"))
d$loess2_default <- fitted(loess(y ~ a + b, d, weights = w))
d$loess_line_default <- fitted(loess(y ~ a + b, d, weights = w, span = 0.4, degree = 1))
d$gam <- fitted(gam(y ~ s(a, 4) + s(b, 4), data = d, weights = w))
d$gam_binary <- fitted(gam(z ~ s(a, 4) + s(b, 4), binomial, d))
write.csv(round(d, 4), "smoothers.csv", row.names = FALSE)
