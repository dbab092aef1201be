package adastep.cli;

import adastep.api.Model;
import adastep.checkpoint.Checkpoint;
import adastep.job.JobManifest;
import adastep.model.NoiseScale;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.util.HexFormat;
import java.util.Optional;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * Distinguishes models with equal fingerprints, which cover at most a subset of the weights.
 *
 * @param checkpoint null for a model in another process
 */
record ModelIdentity(String modelName, @Nullable Checkpoint checkpoint) {

  /** Adds the checkpoint's checksum to {@code manifest}, or the probe output of a model process. */
  JobManifest addToManifest(JobManifest manifest, Model model) {
    if (checkpoint == null) {
      return manifest.withModelOutput(computeProbeOutput(model));
    }
    return computeChecksum().map(manifest::withModelChecksum).orElse(manifest);
  }

  /** Returns the CRC-32C of the configs and all weights, if the weights are in files. */
  Optional<String> computeChecksum() {
    if (checkpoint == null || modelName.startsWith("seeded:")) {
      return Optional.empty();
    }
    CRC32C checksum = new CRC32C();
    checkpoint.copyFiles((_, bytes) -> checksum.update(bytes));
    return Optional.of(HexFormat.of().toHexDigits((int) checksum.getValue()));
  }

  /** Returns sample 0 of seed 0 after one model call at the middle timestep. */
  static float[] computeProbeOutput(Model model) {
    NoiseScale scale = model.spec().scale();
    double middleTimestep =
        scale.findNearestTimestep((scale.getMinTimestep() + scale.getMaxTimestep()) / 2);
    Schedule singleStepSchedule =
        Schedule.of(model, Solver.DDIM, middleTimestep).withClip(model, false);
    try (Sampler sampler = model.withLatentOutput().sampler(singleStepSchedule, 1)) {
      return sampler.sample(0, 0, 1);
    }
  }
}
