# batchtools: a map and reduce, a failing job, and killed jobs, with the package's own LSF template.
library(batchtools)

expect <- function(what, got, want) {
  if (!isTRUE(all.equal(got, want))) {
    stop(what, ": got ", deparse(got), ", want ", deparse(want))
  }
  cat("ok: ", what, "\n", sep = "")
}

# Only a failing check uses up the time.
eventually <- function(what, observe, want) {
  deadline <- Sys.time() + 180
  while (!isTRUE(all.equal(got <- observe(), want)) && Sys.time() < deadline) Sys.sleep(0.1)
  expect(what, got, want)
}

new_registry <- function(name) {
  reg <- makeRegistry(name, seed = 1)
  reg$cluster.functions <- makeClusterFunctionsLSF("lsf-simple")
  # The template turns 630 seconds into a fraction: -W 10.5.
  reg$default.resources <- list(queue = "normal", walltime = 630, memory = "1GB")
  reg
}

# shown returns a field of bjobs for each job of a registry.
shown <- function(field, ids = getJobTable()$batch.id) {
  force(ids)
  vapply(ids, function(id) system2("bjobs", c("-noheader", "-o", field, id), stdout = TRUE), "", USE.NAMES = FALSE)
}

reg <- new_registry("cubes")
batchMap(function(from) list(sum = sum((from + 0:99)^3), job = Sys.getenv("LSB_JOBID")), from = seq(1, 301, 100))
submitJobs()
expect("every job succeeds", waitForJobs(sleep = 0.5), TRUE)
results <- reduceResultsList()
expect("the sum of cubes", sum(sapply(results, `[[`, "sum")) - sum(1:400)^2, 0)
expect("each ran as the job that bsub named", sapply(results, `[[`, "job"), getJobTable()$batch.id)
expect("the run limit keeps its fraction", unique(shown("runtimelimit")), "10.5")
eventually("the log is where the template puts it", function() any(grepl("Job terminated successfully", getLog(1))), TRUE)

reg <- new_registry("failures")
batchMap(function(how) if (how == "error") stop("on purpose") else quit(status = 3), how = c("error", "crash"))
submitJobs()
eventually("an error is an error", function() findErrors()$job.id, 1L)
eventually("a job that crashes has expired", function() findExpired()$job.id, 2L)
expect("the cluster has its exit code", shown("exit_code")[2], "3")

# The cluster has eight slots.
reg <- new_registry("kills")
batchMap(function(i) Sys.sleep(600), i = 1:10)
submitJobs()
ids <- getJobTable()$batch.id
eventually("eight jobs run", function() findRunning()$job.id, 1:8)
expect("two wait", findQueued()$job.id, 9:10)
expect("all ten are killed", sum(killJobs()$killed), 10)
eventually("they end", function() unique(shown("stat", ids)), "EXIT")
