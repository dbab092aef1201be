package adastep.cuda;

import adastep.cuda.LaunchFactory.Statistics;
import adastep.cuda.jni.CudaLibrary;
import adastep.graph.DataType;
import adastep.graph.Node;
import adastep.graph.Tensor;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Compares candidate kernels with the unfused result of one block, on random inputs in separate
 * memory.
 */
final class BlockTrial {
  private final CudaStream stream;
  private final ProgramMemory memory;
  private final LaunchFactory launchFactory;
  private final Tensor expectedTensor;
  private final Tensor actualTensor;
  private final TensorComparator comparator;
  private final List<Runnable> referenceLaunches = new ArrayList<>();
  private final boolean hasStatistics;

  /**
   * Runs {@code unfusedSteps}, the steps that compute the reference output for {@code candidate}.
   */
  BlockTrial(
      ProgramContext context,
      FusedBlock candidate,
      List<Node> unfusedSteps,
      ResourceStack cleanup) {
    Block block = candidate.block();
    stream = context.stream();
    expectedTensor = block.output();
    actualTensor = expectedTensor.withChannels(expectedTensor.getChannelCount());
    List<Tensor> liveTensors = new ArrayList<>(block.inputs());
    liveTensors.addAll(List.of(expectedTensor, actualTensor));
    List<Node> nodes = new ArrayList<>(unfusedSteps);
    nodes.add(candidate.withOutput(actualTensor));

    ProgramMemory memoryPlan =
        ProgramMemory.of(context.layout(), context.batchSize(), nodes, liveTensors, List.of());
    memory =
        memoryPlan.withBaseAddress(
            stream.getAllocator().allocateDeviceMemory(memoryPlan.getTotalBytes(), cleanup));
    comparator = new TensorComparator(stream, cleanup);
    launchFactory = context.createLaunchFactory(memory, cleanup);

    List<Runnable> statisticsLaunches = new ArrayList<>();
    int seed = 0;
    for (Tensor input : block.inputs()) {
      CudaStream.checkStatus(
          CudaLibrary.adastep_cuda_fill_random(
              stream.getQueueHandle(), memory.describeTensor(input), seed++, 1));
      // The only float32 input is the conditioning values.
      if (input.getDataType() == DataType.FLOAT16) {
        launchFactory.findStatistics(input, statisticsLaunches);
      }
    }
    statisticsLaunches.forEach(Runnable::run);
    for (Node step : unfusedSteps) {
      referenceLaunches.add(launchFactory.createLaunch(step));
      referenceLaunches.getLast().run();
    }
    // A fused kernel also writes its output's statistics, so the reference must compute them too.
    hasStatistics = context.layout().findNorms(expectedTensor).findAny().isPresent();
    if (hasStatistics) {
      launchFactory.findStatistics(expectedTensor, referenceLaunches);
    }
    runReference();
  }

  void runReference() {
    referenceLaunches.forEach(Runnable::run);
  }

  Runnable createLaunch(FusedBlock candidate, ResourceStack cleanup) {
    Runnable launch = launchFactory.createLaunch(candidate.withOutput(actualTensor), cleanup);
    if (hasStatistics) {
      // The allocation may still hold the sums of an earlier candidate.
      stream.fillWithNan(
          launchFactory.findStatistics(actualTensor, List.of()).address(), candidate.sumBytes());
    }
    return launch;
  }

  /**
   * Runs {@code candidateLaunch}, the most recently created launch, and returns its maximum error
   * relative to the maximum expected magnitude. Covers the output and the statistics of the first
   * and last image. The result may be NaN.
   */
  double measureError(Runnable candidateLaunch) {
    stream.fillWithNan(memory.getAddress(actualTensor), memory.countBytes(actualTensor));
    candidateLaunch.run();
    TensorComparator.Comparison comparison =
        comparator.compareTensors(
            memory.describeTensor(actualTensor), memory.describeTensor(expectedTensor));
    double maxDifference = comparison.maxDifference();
    for (int imageIndex : hasStatistics ? new int[] {0, memory.batchSize() - 1} : new int[0]) {
      double[] expectedMoments = readMoments(expectedTensor, imageIndex);
      double[] actualMoments = readMoments(actualTensor, imageIndex);
      for (int i = 0; i < expectedMoments.length; i++) {
        maxDifference = Math.max(maxDifference, Math.abs(actualMoments[i] - expectedMoments[i]));
      }
    }
    return maxDifference / comparison.maxMagnitude();
  }

  /**
   * Returns the mean and root mean square of each channel of {@code tensor} at {@code imageIndex}.
   */
  private double[] readMoments(Tensor tensor, int imageIndex) {
    Statistics statistics = launchFactory.findStatistics(tensor, new ArrayList<>());
    int pitch = 2 * TensorLayout.padChannels(tensor.getChannelCount());
    int floatCount = pitch * Math.max(statistics.tileCount(), 1);
    float[] values =
        downloadFloats(
            statistics.address() + (long) imageIndex * floatCount * Float.BYTES, floatCount);
    double[] moments = new double[pitch];
    for (int i = 0; i < floatCount; i++) {
      moments[i % pitch] +=
          values[i] / (statistics.tileCount() == 0 ? 1.0 : tensor.getPixelCount());
    }
    for (int i = 0; i < pitch; i += 2) {
      double squaredMean = statistics.tileCount() == 0 ? moments[i] * moments[i] : 0;
      moments[i + 1] = Math.sqrt(moments[i + 1] + squaredMean);
    }
    return moments;
  }

  private float[] downloadFloats(long address, int floatCount) {
    float[] values = new float[floatCount];
    stream.downloadFloats(address, FloatBuffer.wrap(values));
    return values;
  }
}
