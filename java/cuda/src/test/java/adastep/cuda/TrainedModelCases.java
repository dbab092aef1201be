package adastep.cuda;

import static adastep.testing.FloatAssertions.assertClose;

import adastep.Progress;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import adastep.model.Level;
import adastep.model.Predictor;
import adastep.pipeline.Denoiser;
import java.util.Random;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Tests the fused kernels on the activations of a trained model, which differ from those of seeded
 * weights.
 */
abstract class TrainedModelCases {
  /** The float16 tolerance of the diffusers fixtures. */
  private static final double TOLERANCE = 2e-2;

  abstract CudaBackend openBackend(String kernelSelection);

  @ParameterizedTest
  @CsvSource({"wgmma, 20", "wgmma, 900", "mma-4x1-1x1x4, 20", "mma-4x1-1x1x4, 900"})
  void predictionMatchesFloat32(String kernelSelection, int timestep) {
    assertClose(
        computePrediction(kernelSelection, Precision.FLOAT16, timestep),
        computePrediction(BlockTuner.LIBRARY_SELECTION, Precision.FLOAT32, timestep),
        TOLERANCE);
  }

  /** Runs the model on a smooth image with the noise of {@code timestep}. */
  private float[] computePrediction(String kernelSelection, Precision precision, int timestep) {
    Checkpoint checkpoint = Checkpoint.open("google/ddpm-cifar10-32", Progress.NONE);
    try (CudaBackend backend = openBackend(kernelSelection);
        Denoiser model = Denoiser.load(checkpoint, backend, precision);
        Predictor predictor = model.createPredictor(1)) {
      Level level = model.spec().scale().getLevel(timestep);
      Batch batch = model.spec().newBatch().moveTo(0, 0, 1);
      Random random = new Random(timestep);
      float[] state = new float[(int) batch.size()];
      for (int i = 0; i < state.length; i++) {
        int rowIndex = i / 32;
        double cleanValue = 0.8 * Math.sin(0.2 * (i % 32) + 0.1 * rowIndex);
        state[i] = (float) (level.alpha() * cleanValue + level.sigma() * random.nextGaussian());
      }
      Buffer input = backend.allocate(state.length);
      Buffer output = backend.allocate(batch.getOutputSize());
      input.write(state);
      predictor.predict(batch, level, input, output);
      return output.toArray();
    }
  }
}
