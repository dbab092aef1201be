package adastep.cuda;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import adastep.BadInputException;
import adastep.backend.Buffer;
import adastep.backend.Network;
import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.backend.Program;
import adastep.backend.ReferenceOps;
import adastep.features.FeatureKind;
import adastep.features.SeededWeights;
import adastep.graph.Graph;
import adastep.graph.Window;
import adastep.spi.DeviceProgram;
import adastep.spi.NetworkLoader;
import java.nio.file.Path;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * The production kernels and Java code on an emulated device. The tests use device 1 of 2, so a
 * call that does not make it current fails.
 */
class EmulatedTest extends CudaCases {
  @TempDir static Path directory;

  @Override
  CudaBackend openBackend(Precision precision) {
    // Autotuning may select either strategy, so float32 disables fusion to cover the epilogue
    // kernel.
    return openBackend(1, OptionalLong.empty(), precision == Precision.FLOAT16);
  }

  @Override
  CudaBackend openWithKernels(String kernelSelection) {
    EngineCache cache = new EngineCache(directory.resolve("engines"));
    return CudaBackend.open(
        1, OptionalLong.empty(), new ReferenceLibraries(true), cache, kernelSelection);
  }

  @Override
  CudaBackend openIdenticalDevice() {
    return openBackend(0, OptionalLong.empty(), true);
  }

  @Override
  CudaBackend openOnStream(long streamHandle) {
    return openBackend(1, OptionalLong.of(streamHandle), true);
  }

  @Override
  boolean supportsLargeCases() {
    return Boolean.getBoolean("adastep.emulateLarge");
  }

  @Test
  void reportsFittingSizeForOversizedBatch() {
    try (CudaBackend backend = openBackend(Precision.FLOAT32)) {
      Network network = Graphs.createNorm(4096, 8, 1).loadNetwork(backend, Precision.FLOAT32);
      assertThat(network.suggestBatchSize()).isEqualTo(128);
      backend.allocate(backend.getStream().getAllocator().getFreeBytes() / Float.BYTES - (2 << 20));
      assertThat(network.suggestBatchSize()).isEqualTo(16);

      Throwable exception = catchThrowable(() -> network.program(100));
      assertThat(exception)
          .isInstanceOf(OutOfDeviceMemoryException.class)
          .hasMessage(
              "a batch of 100 needs 25 MiB, and cuda:1 has 8 MiB free: a batch of 28 would fit");
      network.program(28).close();
    }
  }

  /** At full resolution these networks would take an hour under emulation. */
  @ParameterizedTest
  @CsvSource({"RESNET18, 40", "INCEPTION, 107"})
  void runsFeatureNetworkOnSmallImages(FeatureKind kind, int imageSize) {
    assumeTrue(supportsLargeCases(), "-Dadastep.emulateLarge=true runs it");
    Graph graph = SeededWeights.buildGraph(kind, imageSize, Precision.FLOAT32);
    float[] image = SeededWeights.generateValues("image", 3 * imageSize * imageSize, 1);
    try (CudaBackend backend = openBackend(Precision.FLOAT32)) {
      Buffer input = backend.allocate(image.length);
      Buffer output = backend.allocate(graph.getOutputs().get("features").getElementCount());
      input.write(image);
      DeviceProgram program = NetworkLoader.of(backend).loadGraph(graph).program(1);
      program.runBatch(
          1,
          program.createBindings().bindInput("image", input, false).bindOutput("features", output));
      assertClose(
          output.toArray(),
          ReferenceOps.evaluateGraph(graph, 1, Map.of("image", image)).get("features"),
          1e-4);
    }
  }

  @Test
  void synchronisingCallWaitsForCapture() throws InterruptedException {
    AtomicBoolean wasCalled = new AtomicBoolean();
    Thread otherThread =
        new Thread(() -> GraphCapture.runOutsideCapture(() -> wasCalled.set(true)));
    try (CudaBackend backend = openBackend(Precision.FLOAT16);
        ResourceStack cleanup = new ResourceStack()) {
      Runnable work =
          () -> {
            otherThread.start();
            while (otherThread.getState() == Thread.State.RUNNABLE) {
              Thread.onSpinWait();
            }
            assertThat(wasCalled).isFalse();
          };
      GraphCapture.captureLaunches(backend.getStream(), work, cleanup);
    }
    otherThread.join();
    assertThat(wasCalled).isTrue();
  }

  @Test
  void closingDeviceFreesAllMemory() {
    OpCase graph = Graphs.createConvolution(Window.SAME_3X3, 4, 8);
    try (CudaBackend observerBackend = openBackend(Precision.FLOAT16)) {
      long freeBytes = observerBackend.getStream().getAllocator().getFreeBytes();
      CudaBackend backend = openBackend(Precision.FLOAT16);
      Program program = graph.loadNetwork(backend, Precision.FLOAT16).program(2);
      backend.allocate(1000);
      assertThat(observerBackend.getStream().getAllocator().getFreeBytes()).isLessThan(freeBytes);
      backend.close();
      program.close();
      assertThat(observerBackend.getStream().getAllocator().getFreeBytes()).isEqualTo(freeBytes);
      assertThatThrownBy(backend::synchronize).isInstanceOf(IllegalStateException.class);
    }
  }

  /** A default build has no kernels for compute capability 11.0. */
  @Test
  void rejectsDeviceWithoutKernelImage() {
    Emulation.injectFailure(Emulation.getCallCount(), Emulation.NO_KERNEL_IMAGE);
    assertThatThrownBy(() -> openBackend(Precision.FLOAT16))
        .isInstanceOf(BadInputException.class)
        .hasMessageStartingWith("this build has no kernels for cuda:1")
        .hasMessageEndingWith("-Dadastep.cuda.architectures=90");
  }

  @Test
  void reportsInvalidDeviceAndAddress() {
    assertThatThrownBy(() -> openBackend(2, OptionalLong.empty(), true))
        .isInstanceOf(BadInputException.class)
        .hasMessage("device must be in cuda:0 to cuda:1; got cuda:2");
    try (CudaBackend firstBackend = openBackend(0, OptionalLong.empty(), true);
        CudaBackend secondBackend = openBackend(Precision.FLOAT16)) {
      assertThat(firstBackend.getDescription())
          .isEqualTo("host emulation, compute capability 9.0, 1024 MiB");
      assertThatThrownBy(() -> firstBackend.wrap(secondBackend.allocate(1).address(), 1))
          .hasMessageContaining("memory of cuda:0");
    }
  }

  private static CudaBackend openBackend(
      int ordinal, OptionalLong streamHandle, boolean supportsFusion) {
    EngineCache cache = new EngineCache(directory.resolve("engines"));
    return CudaBackend.open(
        ordinal,
        streamHandle,
        new ReferenceLibraries(supportsFusion),
        cache,
        BlockTuner.LIBRARY_SELECTION);
  }
}
