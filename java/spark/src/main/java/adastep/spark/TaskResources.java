package adastep.spark;

import adastep.BadInputException;
import java.math.BigDecimal;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;

/** The resources that Spark assigned to a task, as arguments for {@code Device.open}. */
record TaskResources(String deviceName, int threadCount) {
  /** Returns {@code requestedDevice} in lower case, or throws if it is not a valid device name. */
  static String normalizeDeviceName(String requestedDevice) {
    String name = requestedDevice.toLowerCase(Locale.ROOT);
    if (!name.matches("auto|cpu|cuda(:\\d{1,3})?")) {
      throw new BadInputException(
          "unknown device '" + requestedDevice + "': choose auto, cpu or cuda[:N]");
    }
    return name;
  }

  static TaskResources of(TaskContext task, String requestedDevice) {
    BigDecimal taskCoreCount = task.cpuAmount().bigDecimal();
    ResourceInformation gpuResource = task.resourcesJMap().get("gpu");
    return new TaskResources(
        selectDevice(
            requestedDevice,
            gpuResource == null ? List.of() : List.of(gpuResource.addresses()),
            System.getenv("CUDA_VISIBLE_DEVICES")),
        computeThreadCount(
            taskCoreCount,
            SparkEnv.get().conf().getInt("spark.executor.cores", taskCoreCount.intValue())));
  }

  /** Returns the maximum number of concurrent tasks on the GPU of {@code task}, or 1 on the CPU. */
  static int countTasksOnGpu(TaskContext task, String requestedDevice) {
    if (of(task, requestedDevice).deviceName().equals("cpu")) {
      return 1;
    }
    SparkConf conf = SparkEnv.get().conf();
    int executorCoreCount =
        conf.getInt("spark.executor.cores", Runtime.getRuntime().availableProcessors());
    return countTasksOnGpu(
        conf.getDouble("spark.task.resource.gpu.amount", 0),
        task.cpuAmount().bigDecimal(),
        executorCoreCount);
  }

  /** {@code gpuFraction} is the fraction of a GPU per task, or 0 if Spark assigns no GPUs. */
  static int countTasksOnGpu(double gpuFraction, BigDecimal taskCoreCount, int executorCoreCount) {
    return Math.max(
        1, Math.min((int) (1 / gpuFraction), countTasks(taskCoreCount, executorCoreCount)));
  }

  /**
   * Returns the device to open. An unassigned GPU may belong to another job, so it is used only if
   * {@code requestedDevice} gives its ordinal.
   */
  static String selectDevice(
      String requestedDevice, List<String> assignedGpus, @Nullable String visibleDevices) {
    if (requestedDevice.equals("cpu")
        || (assignedGpus.isEmpty() && requestedDevice.equals("auto"))) {
      return "cpu";
    } else if (requestedDevice.startsWith("cuda:")) {
      if (!assignedGpus.isEmpty()) {
        throw new BadInputException(
            "device must be cuda when Spark assigns GPUs; got " + requestedDevice);
      }
      return requestedDevice;
    } else if (assignedGpus.size() != 1) {
      throw new BadInputException(
          "a task requires exactly 1 GPU, but Spark assigned %s: set spark.executor.resource.gpu.amount, and spark.task.resource.gpu.amount to 1 or less"
              .formatted(assignedGpus.size()));
    }
    return "cuda:" + toCudaOrdinal(assignedGpus.getFirst(), visibleDevices);
  }

  /**
   * Returns the thread count of the device that an executor's tasks share. Its worker pool serves
   * one task at a time, so it gets the cores that the other tasks' threads do not use.
   */
  static int computeThreadCount(BigDecimal taskCoreCount, int executorCoreCount) {
    int taskCount = countTasks(taskCoreCount, executorCoreCount);
    return Math.max(
        1, taskCoreCount.multiply(BigDecimal.valueOf(taskCount)).intValue() - taskCount + 1);
  }

  /**
   * Returns the number of concurrent tasks on an executor. {@code taskCoreCount} may be fractional.
   */
  private static int countTasks(BigDecimal taskCoreCount, int executorCoreCount) {
    return Math.max(
        1, BigDecimal.valueOf(executorCoreCount).divideToIntegralValue(taskCoreCount).intValue());
  }

  /** Converts Spark's host-wide GPU {@code address} to an index into {@code visibleDevices}. */
  private static int toCudaOrdinal(String address, @Nullable String visibleDevices) {
    if (visibleDevices == null) {
      if (!address.matches("\\d{1,3}")) {
        throw new BadInputException(
            "Spark assigned the GPU %s, which is not an integer: list it in CUDA_VISIBLE_DEVICES"
                .formatted(address));
      }
      return Integer.parseInt(address);
    }
    int ordinal = Arrays.asList(visibleDevices.strip().split(" *, *", -1)).indexOf(address);
    if (ordinal < 0) {
      throw new BadInputException(
          "Spark assigned the GPU %s, but CUDA_VISIBLE_DEVICES is '%s'"
              .formatted(address, visibleDevices));
    }
    return ordinal;
  }
}
