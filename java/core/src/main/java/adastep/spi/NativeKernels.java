package adastep.spi;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/** Packs kernel arguments into the structs of {@code adastep.h}, for every native backend. */
public abstract class NativeKernels extends Kernels {
  private static final ThreadLocal<ByteBuffer> ARGUMENT_BUFFER =
      ThreadLocal.withInitial(() -> ByteBuffer.allocateDirect(256).order(ByteOrder.nativeOrder()));

  protected NativeKernels(Backend backend) {
    super(backend);
  }

  /** Launches with an {@code adastep_normal_args}. */
  protected abstract void callNormal(ByteBuffer arguments);

  /** Launches with an {@code adastep_step_args}. */
  protected abstract void callStep(ByteBuffer arguments);

  /** Launches with an {@code adastep_dae_loss_args}. */
  protected abstract void callDaeLoss(ByteBuffer arguments);

  /** Launches with an {@code adastep_path_args}. */
  protected abstract void callPath(ByteBuffer arguments);

  /**
   * Throws unless {@code libraryHash} equals {@code expectedHash}, because a native library from
   * another build could compute incorrect results silently.
   */
  public static void checkSourceHash(int expectedHash, int libraryHash) {
    if (libraryHash != expectedHash) {
      throw new BadInputException(
          "the native library was built from other sources than its Java classes (hash %x, expected %x): use all Adastep jars from one build"
              .formatted(libraryHash, expectedHash));
    }
  }

  @Override
  protected final void launchNormal(Batch batch, Purpose purpose, int step, Buffer result) {
    callNormal(writeBatchHeader(batch, purpose, step).putLong(result.address()).flip());
  }

  @Override
  protected final void launchStep(Batch batch, StepRow row, StepBuffers buffers) {
    ByteBuffer arguments = writeBatchHeader(batch, row.purpose(), row.step());
    arguments.putLong(buffers.x().address()).putLong(getAddressOrZero(buffers.output()));
    for (int j = 0; j < StepRow.MAX_HISTORY_LENGTH; j++) {
      arguments.putLong(j < row.getHistoryLength() ? buffers.history().get(j).address() : 0);
    }
    arguments.putLong(buffers.next().address()).putLong(getAddressOrZero(buffers.record()));
    arguments.putFloat((float) row.p()).putFloat((float) row.q()).putFloat((float) row.clip());
    arguments.putFloat((float) row.a()).putFloat((float) row.b()).putFloat((float) row.c());
    for (int j = 0; j < StepRow.MAX_HISTORY_LENGTH; j++) {
      arguments.putFloat(j < row.getHistoryLength() ? row.d().get(j).floatValue() : 0);
    }
    arguments.putFloat((float) row.s()).putFloat((float) row.k());
    callStep(arguments.putFloat((float) row.u()).putFloat((float) row.v()).flip());
  }

  @Override
  protected final void launchDaeLoss(
      Batch batch, float p, Buffer noisy, float q, Buffer output, Buffer losses) {
    ByteBuffer arguments = writeBatchHeader(batch, Purpose.DAE, 0);
    arguments.putLong(noisy.address()).putLong(output.address()).putLong(losses.address());
    callDaeLoss(arguments.putFloat(p).putFloat(q).flip());
  }

  @Override
  protected final void launchPath(
      Batch batch, Buffer center, Buffer rows, int drawCount, Buffer result) {
    ByteBuffer arguments = writeBatchHeader(batch, Purpose.PATH, 0);
    arguments.putLong(center.address()).putLong(rows.address()).putLong(result.address());
    callPath(arguments.putLong(drawCount).flip());
  }

  /** Resets this thread's argument struct, and writes its {@code adastep_batch}. */
  private static ByteBuffer writeBatchHeader(Batch batch, Purpose purpose, int step) {
    return ARGUMENT_BUFFER
        .get()
        .clear()
        .putLong(batch.getSeed())
        .putLong(batch.getFirstIndex())
        .putLong(batch.getSampleCount())
        .putLong(batch.getElementsPerSample())
        .putLong(batch.getOutputElementsPerSample())
        .putInt(purpose.ordinal())
        .putInt(step);
  }

  private static long getAddressOrZero(@Nullable Buffer buffer) {
    return buffer == null ? 0 : buffer.address();
  }
}
