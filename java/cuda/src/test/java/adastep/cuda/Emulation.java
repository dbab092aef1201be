package adastep.cuda;

/** Call counting and fault injection, which only the emulated library implements. */
final class Emulation {
  static final int SUCCESS = 0;
  static final int INVALID_VALUE = 1;
  static final int OUT_OF_MEMORY = 2;
  static final int NO_KERNEL_IMAGE = 209;

  /** A sticky error: as on a GPU, enqueued work is discarded and every later call fails. */
  static final int FAULT = 719;

  private Emulation() {}

  /** Returns the number of allocation, creation and enqueue calls. */
  static native long getCallCount();

  /** Clears any fault, and makes the call with {@code callIndex} return {@code status}. */
  static native void injectFailure(long callIndex, int status);

  /** Returns the number of enqueued operations that have not been synchronised. */
  static native long getPendingWorkCount(long streamHandle);
}
