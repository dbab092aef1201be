package adastep.cpu;

import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.cpu.jni.CpuLibrary;
import adastep.spi.NativeKernels;
import java.nio.ByteBuffer;

/** Splits each sampling kernel into parts and runs them on the worker pool. */
final class CpuKernels extends NativeKernels {
  /** The minimum part size for which the kernel time exceeds the latency of unparking a thread. */
  private static final long ELEMENTS_PER_PART = 1 << 15;

  private static final int PARTS_PER_THREAD = 8;

  // Byte offsets in adastep_batch, the first member of every argument struct.
  private static final int SAMPLE_COUNT_OFFSET = 16;
  private static final int ELEMENT_COUNT_OFFSET = 24;

  /** The byte offset of {@code draws} in {@code adastep_path_args}. */
  private static final int PATH_DRAWS_OFFSET = 72;

  private interface Kernel {
    void runPart(int isa, ByteBuffer arguments, int partIndex, int partCount);
  }

  /** Reused per calling thread, so that a launch does not allocate. */
  private static final class KernelTask implements WorkerPool.ParallelTask {
    Kernel kernel = CpuLibrary::adastep_cpu_normal;
    ByteBuffer arguments = ByteBuffer.allocate(0);
    int isa;
    int partCount;

    @Override
    public void runPart(int partIndex, int workerIndex) {
      kernel.runPart(isa, arguments, partIndex, partCount);
    }
  }

  private static final class CopyTask implements WorkerPool.ParallelTask {
    long sourceAddress;
    long destinationAddress;
    long floatCount;
    int partCount;

    @Override
    public void runPart(int partIndex, int workerIndex) {
      long startIndex = floatCount * partIndex / partCount;
      long byteOffset = startIndex * Float.BYTES;
      CpuLibrary.adastep_cpu_copy(
          destinationAddress + byteOffset,
          sourceAddress + byteOffset,
          floatCount * (partIndex + 1) / partCount - startIndex);
    }
  }

  private static final ThreadLocal<KernelTask> KERNEL_TASK =
      ThreadLocal.withInitial(KernelTask::new);
  private static final ThreadLocal<CopyTask> COPY_TASK = ThreadLocal.withInitial(CopyTask::new);

  private final InstructionSet instructionSet;
  private final WorkerPool workerPool;

  CpuKernels(Backend backend, InstructionSet instructionSet, WorkerPool workerPool) {
    super(backend);
    this.instructionSet = instructionSet;
    this.workerPool = workerPool;
  }

  /** Uses one part per thread, because memcpy is fastest on long contiguous ranges. */
  @Override
  protected void launchCopy(Buffer source, Buffer destination) {
    CopyTask task = COPY_TASK.get();
    task.sourceAddress = source.address();
    task.destinationAddress = destination.address();
    task.floatCount = source.size();
    task.partCount =
        (int) Math.min(1 + task.floatCount / ELEMENTS_PER_PART, workerPool.getThreadCount());
    workerPool.runTask(task, task.partCount);
  }

  @Override
  protected void callNormal(ByteBuffer arguments) {
    launchKernel(CpuLibrary::adastep_cpu_normal, arguments);
  }

  @Override
  protected void callStep(ByteBuffer arguments) {
    launchKernel(CpuLibrary::adastep_cpu_step, arguments);
  }

  @Override
  protected void callDaeLoss(ByteBuffer arguments) {
    launchKernel(CpuLibrary::adastep_cpu_dae_loss, arguments);
  }

  @Override
  protected void callPath(ByteBuffer arguments) {
    launchKernel(
        CpuLibrary::adastep_cpu_path,
        arguments,
        4.0 * (double) arguments.getLong(PATH_DRAWS_OFFSET));
  }

  private void launchKernel(Kernel kernel, ByteBuffer arguments) {
    launchKernel(kernel, arguments, 1);
  }

  private void launchKernel(Kernel kernel, ByteBuffer arguments, double stepsPerElement) {
    long elementCount =
        arguments.getLong(SAMPLE_COUNT_OFFSET) * arguments.getLong(ELEMENT_COUNT_OFFSET);
    KernelTask task = KERNEL_TASK.get();
    task.kernel = kernel;
    task.arguments = arguments;
    task.isa = instructionSet.ordinal();
    task.partCount =
        (int)
            Math.min(
                1 + (double) elementCount * stepsPerElement / ELEMENTS_PER_PART,
                PARTS_PER_THREAD * workerPool.getThreadCount());
    workerPool.runTask(task, task.partCount);
  }
}
