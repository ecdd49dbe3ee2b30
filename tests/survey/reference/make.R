# Figures from R's survey package, which tests/survey/test_against_r.py must equal.
# Run `Rscript make.R` in this folder. It was last run with R 4.5.3 and survey 4.5.
suppressMessages({library(survey); library(jsonlite)})
data(api); data(nhanes); set.seed(1)
tight <- glm.control(epsilon = 1e-14, maxit = 100)

schools <- function(d) {
  d$high <- 1 * (d$api00 > 650)
  d$band <- findInterval(d$api00, c(580, 720))
  d$event <- 1 * (d$awards == "Yes")
  d[intersect(c("stype", "dnum", "snum", "pw", "fpc", "fpc1", "fpc2", "api00", "api99", "ell",
                "meals", "mobility", "api.stu", "high", "band", "event"), names(d))]
}
frames <- list(strat = schools(apistrat), clus1 = schools(apiclus1), clus2 = schools(apiclus2))
frames$lonely <- subset(frames$strat, stype != "H" | snum == snum[stype == "H"][1])
for (name in names(frames)) write.csv(frames[[name]], paste0(name, ".csv"), row.names = FALSE)
write.csv(apipop[c("stype", "cnum", "dnum", "api00", "meals", "ell", "api.stu")],
          gzfile("apipop.csv.gz"), row.names = FALSE)
write.csv(nhanes, gzfile("../../../docs/examples/nhanes.csv.gz"), row.names = FALSE)

pair <- function(x, b = coef(x), se = SE(x)) list(estimate = I(unname(c(b))), se = I(unname(c(se))))

figures <- function(design) {
  glm_of <- function(f, family = gaussian(), d = design) svyglm(f, d, family = family, control = tight)
  linear <- glm_of(api00 ~ ell + meals + mobility)
  olr_of <- function(d) svyolr(factor(band) ~ I(meals / 100) + I(ell / 100), d,
                               control = list(reltol = 1e-18, ndeps = rep(1e-5, 4), maxit = 1000))
  # With replicates, svyolr itself stops at a looser tolerance.
  ordinal <- if (!inherits(design, "svyrep.design")) olr_of(design) else withReplicates(
    design, function(w, data) coef(olr_of(svydesign(~1, weights = w[w > 0], data = data[w > 0, ]))))
  found <- list(
    df = degf(design),
    domain_df = degf(subset(design, ell > 8)),
    by_df = sapply(0:1, function(level) degf(subset(design, high == level))),
    means = pair(svymean(~api00 + ell, design)),
    totals = pair(svytotal(~api.stu, design)),
    ratios = pair(svyratio(~api00, ~api99, design)),
    shares = pair(svymean(~factor(band), design)),
    by = pair(svyby(~api00, ~high, design, svymean)),
    linear = pair(linear),
    domain = pair(glm_of(api00 ~ meals, d = subset(design, ell > 8))),
    logit = pair(glm_of(event ~ ell + meals, quasibinomial())),
    probit = pair(glm_of(event ~ ell + meals, quasibinomial("probit"))),
    poisson = pair(glm_of(ell ~ meals + mobility, quasipoisson())),
    gamma = pair(glm_of(api00 ~ meals, Gamma("log"))),
    ordinal = pair(NULL, coef(ordinal)[1:3], SE(ordinal)[1:3]),
    cox = pair(svycoxph(Surv(api00, event) ~ ell + meals, design, method = "breslow")),
    wald = c(regTermTest(linear, ~ell + mobility, method = "Wald")$Ftest))
  if (!inherits(design, "svyrep.design")) {
    q <- svyquantile(~api00, design, c(0.25, 0.5), qrule = "math")
    found$quantiles <- pair(q)
    # With replicates, R counts an event of weight zero among the ties.
    found$efron <- pair(svycoxph(Surv(api00, event) ~ ell + meals, design))
  }
  found
}

designs <- list(
  strat = svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = frames$strat),
  weights = svydesign(~1, weights = ~pw, data = frames$strat),
  clus1 = svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = frames$clus1),
  clus2 = svydesign(~dnum + snum, fpc = ~fpc1 + fpc2, data = frames$clus2))
halves <- transform(frames$strat, pair = seq_len(200) %% 7, half = seq_len(200) %% 2)
halved <- svydesign(~half, strata = ~pair, weights = ~pw, data = halves, nest = TRUE)
replicated <- list(
  jk1 = as.svrepdesign(designs$clus1, "JK1"),
  jkn = as.svrepdesign(designs$strat, "JKn"),
  brr = as.svrepdesign(halved, "BRR"),
  fay = as.svrepdesign(halved, "Fay", fay.rho = 0.3),
  bootstrap = as.svrepdesign(designs$weights, "bootstrap", replicates = 12))
given <- lapply(replicated[c("brr", "fay", "bootstrap")], weights, "analysis")
replicated$bootstrap <- svrepdesign(data = frames$strat, repweights = given$bootstrap, weights = ~pw, type = "bootstrap")
replicated$sdr <- svrepdesign(data = frames$strat, repweights = given$fay, weights = ~pw, type = "successive-difference", mse = TRUE)
write.csv(signif(as.data.frame(given), 10), "replicates.csv", row.names = FALSE)
results <- lapply(c(designs, replicated), figures)

for (rule in c("certainty", "adjust", "average")) {
  options(survey.lonely.psu = rule)
  design <- svydesign(~1, strata = ~stype, weights = ~pw, data = frames$lonely)
  results[[rule]] <- list(means = pair(svymean(~api00 + ell, design)))
}
options(survey.lonely.psu = "fail")

design <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = nhanes)
seen <- subset(design, !is.na(HI_CHOL))
results$nhanes <- list(
  df = degf(design),
  means = pair(svymean(~HI_CHOL, seen)),
  by = pair(svyby(~HI_CHOL, ~race, seen, svymean)),
  logit = pair(svyglm(HI_CHOL ~ factor(race) + agecat + RIAGENDR, seen, family = quasibinomial(), control = tight)))
write_json(results, "figures.json", digits = 12, auto_unbox = TRUE)
