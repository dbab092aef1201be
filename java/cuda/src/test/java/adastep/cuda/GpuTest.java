package adastep.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.abort;

import adastep.BadInputException;
import adastep.analytic.PathMoments;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Precision;
import adastep.backend.Purpose;
import adastep.features.FeatureCases;
import adastep.paper.GaussianTask;
import java.util.OptionalLong;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * The tests on {@code cuda:0}. Without a GPU they are skipped, or fail if {@code
 * adastep.requireGpu} is set.
 */
@Tag("gpu")
class GpuTest extends CudaCases {
  @BeforeEach
  void requireGpu() {
    openBackend(Precision.FLOAT16).close();
  }

  @Override
  CudaBackend openBackend(Precision precision) {
    try {
      return CudaBackend.open(0);
    } catch (BadInputException e) {
      if (Boolean.getBoolean("adastep.requireGpu")) {
        throw e;
      }
      return abort(e.getMessage());
    }
  }

  @Override
  CudaBackend openWithKernels(String kernelSelection) {
    DeviceProperties properties = DeviceProperties.of(0);
    if (kernelSelection.startsWith("wgmma")
        ? properties.majorVersion() != 9
        : properties.majorVersion() < 8) {
      abort(kernelSelection + " does not run on " + properties);
    }
    return CudaBackend.open(
        0, OptionalLong.empty(), NvidiaLibraries.HOST, EngineCache.USER_CACHE, kernelSelection);
  }

  @Override
  CudaBackend openIdenticalDevice() {
    return DeviceProperties.countDevices() > 1
            && DeviceProperties.of(1).modelName().equals(DeviceProperties.of(0).modelName())
        ? CudaBackend.open(1)
        : abort("this case needs two identical GPUs");
  }

  @Override
  CudaBackend openOnStream(long streamHandle) {
    return CudaBackend.onStream(0, streamHandle);
  }

  @Override
  boolean supportsLargeCases() {
    return true;
  }

  /** Full-size architectures with the kernels that the autotuner selects on this GPU. */
  @Nested
  class TunedDiffusers extends Float16Diffusers {
    @Override
    protected Backend openBackend() {
      return openWithKernels(BlockTuner.AUTOMATIC_SELECTION);
    }
  }

  @Nested
  class Features extends FeatureCases {
    @Override
    protected Backend openBackend() {
      return GpuTest.this.openBackend(Precision.FLOAT32);
    }
  }

  @Test
  void tenMillionPathsMatchClosedForm() {
    try (CudaBackend backend = openBackend(Precision.FLOAT32)) {
      PathMoments.assertMomentsMatch(
          backend,
          GaussianTask.LARGE_OSCILLATION.createPath(GaussianTask.createUniformTimes(3, 100)),
          10_000_000);
    }
  }

  @Test
  void indexesBatchOfMoreThanTwoBillionElements() {
    int elementCount = 1 << 20;
    int sampleCount = 2049;
    try (CudaBackend backend = openBackend(Precision.FLOAT32)) {
      Batch batch = new Batch(elementCount).moveTo(7, 0, sampleCount);
      if (backend.getStream().getAllocator().getFreeBytes()
          < (batch.size() + 2L * elementCount) * Float.BYTES) {
        abort("this case needs 9 GiB");
      }
      Buffer allSamples = backend.allocate(batch.size());
      Buffer losses = backend.allocate(sampleCount);
      backend.kernels().normal(batch, Purpose.DAE, 0, allSamples);
      backend.kernels().daeLoss(batch, 0, allSamples, 1, allSamples, losses);
      Buffer lastSample = backend.allocate(elementCount);
      backend.kernels().normal(batch.moveTo(7, sampleCount - 1, 1), Purpose.DAE, 0, lastSample);

      assertThat(allSamples.slice(allSamples.size() - elementCount, elementCount).toArray())
          .isEqualTo(lastSample.toArray());
      for (float loss : losses.toArray()) {
        assertThat(loss).isBetween(0f, 1e-12f);
      }
    }
  }
}
