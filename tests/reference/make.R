# Rebuilds every file of this folder. Run `Rscript make.R` here.
# Needs mice, mitml and jsonlite; README.rst gives the versions.
suppressPackageStartupMessages(library(mice))

data_sets <- list(nhanes = nhanes, nhanes2 = nhanes2, airquality = airquality)

save_json <- function(x, path) {
  jsonlite::write_json(x, path, auto_unbox = TRUE, digits = I(17), null = "null", pretty = TRUE)
}
save_csv <- function(frame, path) write.csv(frame, path, na = "", row.names = FALSE, quote = FALSE)
by_row <- function(frame, names) setNames(lapply(seq_len(nrow(frame)), \(i) as.list(frame[i, ])), names)
none <- setNames(list(), character())

# Data and imputations -------------------------------------------------------------------------

imputed <- Map(
  \(d, m, seed) mice(d, m = m, maxit = 5, seed = seed, printFlag = FALSE),
  data_sets, c(5, 5, 10), 101:103
)
for (name in names(data_sets)) {
  save_csv(data_sets[[name]], file.path("data", paste0(name, ".csv")))
  long <- complete(imputed[[name]], "long", include = TRUE)
  save_csv(long[c(names(data_sets[[name]]), ".imp", ".id")], file.path("long", paste0(name, ".csv")))
}
dtype <- \(x) if (is.factor(x)) list(categories = levels(x), ordered = is.ordered(x)) else "float"
save_json(lapply(data_sets, lapply, dtype), "data/dtypes.json")

# R's formulas and terms in patsy's spelling.
patsy <- function(text) {
  swaps <- c(
    "\\(Intercept\\)" = "Intercept", "Solar\\.R" = 'Q("Solar.R")', "log\\(" = "np.log(",
    "\\^" = " ** ", "^age([0-9].*)" = "age[T.\\1]", "^hypyes" = "hyp[T.yes]",
    "^hyp ~" = 'I(1.0 * (hyp == "yes")) ~'
  )
  for (from in names(swaps)) text <- gsub(from, swaps[[from]], text)
  text
}

fit_each <- function(imp, model, formula) {
  exact <- glm.control(epsilon = 1e-14, maxit = 100)
  as.mira(lapply(complete(imp, "all"), \(d) {
    f <- as.formula(formula)
    # do.call puts the data in the call, where the tests that refit a model look for it.
    if (model %in% c("ols", "ols_hc1")) {
      return(do.call("lm", list(f, d)))
    }
    # glm's covariance lags its estimates by one step, so start again from the solution.
    arguments <- list(f, if (model == "logit") binomial else poisson, d, control = exact)
    do.call("glm", c(arguments, list(mustart = fitted(do.call("glm", arguments)))))
  }))
}

# pool.json ------------------------------------------------------------------------------------

pooled_terms <- function(estimates, dfcom) {
  p <- suppressWarnings(pool.table(estimates, type = "all", conf.int = TRUE, dfcom = dfcom))
  names(p) <- sub(".", "_", names(p), fixed = TRUE)
  fields <- c(
    "estimate", "ubar", "b", "t", "df", "riv", "lambda", "fmi", "std_error", "p_value",
    "conf_low", "conf_high"
  )
  by_row(p[fields], patsy(as.character(p$term)))
}

estimates_of <- function(fits, covariance = vcov) {
  do.call(rbind, lapply(fits$analyses, \(fit) data.frame(
    term = names(coef(fit)), estimate = coef(fit), std.error = sqrt(diag(covariance(fit)))
  )))
}

hc1 <- function(fit) {
  influence <- (model.matrix(fit) * residuals(fit)) %*% summary(fit)$cov.unscaled
  crossprod(influence) * nobs(fit) / df.residual(fit)
}

pool_case <- function(name, data, model, formula, infinite = FALSE) {
  fits <- fit_each(imputed[[data]], model, formula)
  robust <- model == "ols_hc1"
  iterative <- model %in% c("logit", "poisson")
  dfcom <- if (infinite) Inf else df.residual(fits$analyses[[1]])
  covariance <- if (robust) hc1 else vcov
  list(
    name = name, data = data, model = model, formula = patsy(formula), r_formula = formula,
    extra = none, m = imputed[[data]]$m, dfcom = dfcom,
    dfcom_rule = if (infinite) "infinite" else "n - p", dfcom_is_mice_default = !infinite && !robust,
    terms = pooled_terms(estimates_of(fits, covariance), dfcom),
    rtol = if (iterative) 1e-8 else 1e-9, rtol_by_field = none,
    rtol_glm = if (iterative) 1e-4, note = NULL
  )
}

ozone <- "Ozone ~ Solar.R + Wind + Temp"
save_json(list(
  pool_case("nhanes_ols", "nhanes", "ols", "chl ~ age + bmi"),
  pool_case("nhanes_ols_mean", "nhanes", "ols", "bmi ~ 1"),
  pool_case("nhanes_ols_dfcom_inf", "nhanes", "ols", "chl ~ age + bmi", infinite = TRUE),
  pool_case("nhanes2_ols_categorical", "nhanes2", "ols", "chl ~ age + bmi + hyp"),
  pool_case("airquality_ols", "airquality", "ols", ozone),
  pool_case("airquality_ols_transforms", "airquality", "ols", "log(Ozone) ~ Wind * Temp + I(Wind^2)"),
  pool_case("nhanes2_logit", "nhanes2", "logit", "hyp ~ bmi + chl"),
  pool_case("airquality_poisson", "airquality", "poisson", ozone),
  pool_case("airquality_hc1", "airquality", "ols_hc1", ozone),
  pool_case("nhanes2_hc1", "nhanes2", "ols_hc1", "chl ~ age + bmi")
), "pool.json")

# tests.json -----------------------------------------------------------------------------------

as_test <- \(x) setNames(as.list(as.numeric(x)), c("F", "df1", "df2", "p", "riv"))

# Meng and Rubin (1992): each set's likelihood ratio at its own estimates, and at their means.
meng_rubin <- function(larger, smaller, k) {
  deviances <- function(fits) {
    fits <- fits$analyses
    variance <- \(fit) mean(residuals(fit)^2)
    at <- function(fit, beta, v) {
      y <- if (inherits(fit, "glm")) fit$y else model.response(model.frame(fit))
      eta <- drop(model.matrix(fit) %*% beta)
      -2 * sum(if (inherits(fit, "glm")) dbinom(y, 1, plogis(eta), TRUE) else dnorm(y, eta, sqrt(v), TRUE))
    }
    beta <- Reduce(`+`, lapply(fits, coef)) / length(fits)
    c(
      own = mean(sapply(fits, \(fit) at(fit, coef(fit), variance(fit)))),
      pooled = mean(sapply(fits, at, beta, mean(sapply(fits, variance))))
    )
  }
  d <- deviances(smaller) - deviances(larger)
  m <- length(larger$analyses)
  v <- k * (m - 1)
  r <- (m + 1) * (d[["own"]] - d[["pooled"]]) / v
  statistic <- d[["pooled"]] / (k * (1 + r))
  df <- if (v > 4) 4 + (v - 4) * (1 + (1 - 2 / v) / r)^2 else v * (1 + 1 / k) * (1 + 1 / r)^2 / 2
  as_test(c(statistic, k, df, pf(statistic, k, df, lower.tail = FALSE), r))
}

nested_case <- function(name, data, model, formula, null_formula, note = NULL) {
  larger <- fit_each(imputed[[data]], model, formula)
  smaller <- fit_each(imputed[[data]], model, null_formula)
  tested <- setdiff(names(coef(larger$analyses[[1]])), names(coef(smaller$analyses[[1]])))
  mitml <- \(method) as_test(mitml::testModels(larger$analyses, smaller$analyses, method = method)$test)
  list(
    name = name, data = data, model = model, formula = patsy(formula),
    null_formula = patsy(null_formula), tested_terms = I(patsy(tested)), m = imputed[[data]]$m,
    dfcom = df.residual(larger$analyses[[1]]),
    D1 = as_test(D1(larger, smaller)$result), D1_large_sample = mitml("D1"),
    D2_wald = as_test(D2(larger, smaller)$result),
    D2_likelihood = as_test(D2(larger, smaller, use = "likelihood")$result),
    D3_mice = as_test(D3(larger, smaller)$result), D3_mitml = if (model == "ols") mitml("D3"),
    D3_definition = meng_rubin(larger, smaller, length(tested)), rtol = 1e-7, note = note
  )
}

r_squared_case <- function(name, data, formula, note = NULL) {
  fits <- fit_each(imputed[[data]], "ols", formula)
  pooled <- function(adjusted) {
    setNames(as.list(pool.r.squared(fits, adjusted)), c("estimate", "conf_low", "conf_high", "fmi"))
  }
  list(
    name = name, data = data, formula = patsy(formula), m = imputed[[data]]$m,
    plain = pooled(FALSE), adjusted = pooled(TRUE), rtol = 1e-9, note = note
  )
}

scalar_case <- function(name, q, u, dfcom, artefacts = character()) {
  estimates <- data.frame(term = "q", estimate = q, std.error = sqrt(u))
  list(
    name = name, q = q, u = rep_len(u, length(q)), m = length(q), dfcom = dfcom,
    result = pooled_terms(estimates, dfcom)[[1]], rtol = 1e-8,
    artefacts = I(artefacts)
  )
}

ordinary <- list(c(1.2, 0.9, 1.5, 1.1, 1.35), c(0.2, 0.25, 0.18, 0.22, 0.21))
spread <- c(3, 5, 4, 7, 1)
inference <- c("p_value", "conf_low", "conf_high")
save_json(list(
  nested = list(
    nested_case("nhanes2_ols", "nhanes2", "ols", "chl ~ age + bmi", "chl ~ bmi"),
    nested_case(
      "nhanes_ols_one_term", "nhanes", "ols", "chl ~ age + bmi", "chl ~ age",
      "k * (m - 1) = 4: Reiter's formula divides by zero, so the df2 and p of D1 are artefacts."
    ),
    nested_case("airquality_ols", "airquality", "ols", ozone, "Ozone ~ Temp"),
    nested_case("airquality_ols_one_term", "airquality", "ols", ozone, "Ozone ~ Wind + Temp"),
    nested_case("nhanes2_logit", "nhanes2", "logit", "hyp ~ bmi + chl", "hyp ~ 1")
  ),
  r_squared = list(
    r_squared_case("nhanes", "nhanes", "chl ~ age + bmi"),
    r_squared_case(
      "nhanes_weak", "nhanes", "bmi ~ hyp",
      "Negative values are squared: both intervals and the adjusted estimate are artefacts."
    ),
    r_squared_case("airquality", "airquality", ozone)
  ),
  scalar = list(
    scalar_case("ordinary", ordinary[[1]], ordinary[[2]], 40),
    scalar_case("dfcom_inf", ordinary[[1]], ordinary[[2]], Inf),
    scalar_case("dfcom_1", ordinary[[1]], ordinary[[2]], 1),
    scalar_case("b_zero", rep(2.5, 4), c(0.5, 0.75, 1, 0.25), 20),
    scalar_case("b_zero_dfcom_inf", rep(2.5, 4), c(0.5, 0.75, 1, 0.25), Inf),
    scalar_case("lambda_tiny", c(1, 1.001, 0.999), 1, 100),
    scalar_case("lambda_tiny_dfcom_inf", c(1, 1.001, 0.999), 1, Inf),
    scalar_case("m_2", c(-0.4, 0.3), c(0.09, 0.16), 15),
    scalar_case("m_2_dfcom_inf", c(-0.4, 0.3), c(0.09, 0.16), Inf),
    scalar_case("lambda_0.99", spread, 0.06, 50),
    scalar_case("lambda_near_1", spread, 1e-5, 50, inference),
    scalar_case("lambda_near_1_dfcom_inf", spread, 1e-5, Inf),
    scalar_case("ubar_zero", spread, 0, 50, c("fmi", inference))
  )
), "tests.json")

# describe.json --------------------------------------------------------------------------------

describe <- function(d) {
  pattern <- md.pattern(d, plot = FALSE)
  rows <- seq_len(nrow(pattern) - 1)
  columns <- seq_len(ncol(d))
  predictors <- \(mincor, minpuc) list(
    mincor = mincor, minpuc = minpuc, matrix = quickpred(d, mincor = mincor, minpuc = minpuc)
  )
  list(
    columns = names(d), n = nrow(d),
    md_pattern = list(
      columns = colnames(pattern)[columns], observed = pattern[rows, columns],
      count = as.integer(rownames(pattern)[rows]), missing_in_pattern = pattern[rows, ncol(pattern)],
      missing_in_column = pattern[nrow(pattern), columns], missing_total = sum(is.na(d))
    ),
    md_pairs = md.pairs(d), flux = by_row(flux(d), names(d)),
    quickpred = list(default = predictors(0.1, 0), custom = predictors(0.25, 0.4))
  )
}
save_json(lapply(data_sets, describe), "describe.json")

# imputation.json ------------------------------------------------------------------------------

imputation_case <- function(name, data, seed, formulas, method = NULL, m = 200, maxit = 10) {
  d <- data_sets[[data]]
  imp <- mice(d, m = m, maxit = maxit, method = method, seed = seed, printFlag = FALSE)
  incomplete <- names(d)[colSums(is.na(d)) > 0]
  over_sets <- \(values) list(value = mean(values), mc_error = sd(values) / sqrt(m))
  cells <- function(column) {
    sets <- imp$imp[[column]]
    if (!is.factor(d[[column]])) {
      return(list(mean = over_sets(colMeans(sets)), sd = over_sets(sapply(sets, sd))))
    }
    list(share = sapply(levels(d[[column]]), \(l) over_sets(colMeans(sets == l)), simplify = FALSE))
  }
  analysis <- function(formula) {
    fits <- fit_each(imp, "ols", formula)
    dfcom <- df.residual(fits$analyses[[1]])
    terms <- lapply(pooled_terms(estimates_of(fits), dfcom), \(term) {
      c(term[c("estimate", "std_error", "lambda", "ubar", "b")], mc_error = sqrt(term$b / m))
    })
    list(model = "ols", formula = patsy(formula), extra = none, dfcom = dfcom, terms = terms)
  }
  list(
    name = name, data = data, m = m, maxit = maxit, seed = seed,
    method = as.list(imp$method[incomplete]), logged_events = NROW(imp$loggedEvents),
    analyses = lapply(formulas, analysis), imputed = sapply(incomplete, cells, simplify = FALSE)
  )
}

save_json(list(
  imputation_case("airquality_norm", "airquality", 201, ozone, "norm"),
  imputation_case("airquality_pmm", "airquality", 202, ozone, "pmm"),
  imputation_case("nhanes2_default", "nhanes2", 203, c("chl ~ age + bmi", "bmi ~ age + hyp"))
), "imputation.json")
