# Rscript dmn.R CORES K... < counts.csv
# Prints the seconds that all the fits take, and then each fit's weights and alpha as a JSON list.
suppressMessages(library(DirichletMultinomial))
counts <- as.matrix(read.csv(file("stdin"), row.names = 1))
asked <- as.integer(commandArgs(trailingOnly = TRUE))
seconds <- system.time(fits <- parallel::mclapply(
    asked[-1], function(k) dmn(counts, k, seed = 1), mc.cores = asked[1], mc.preschedule = FALSE
))[["elapsed"]]
cat(seconds, "\n")
for (fit in fits) cat("[", toString(rbind(mixturewt(fit)$pi, fitted(fit))), "]\n")
