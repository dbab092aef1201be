package adastep.cuda;

import adastep.AdastepException;

/** An error from CUDA, cuDNN or cuBLASLt. Recovery from a device fault requires a new process. */
public final class CudaException extends AdastepException {
  /** The library's status code. */
  private final int status;

  CudaException(String library, int status, String description) {
    super(library + " error " + status + ": " + description);
    this.status = status;
  }

  /** {@return the status code of the library that the message names} */
  public int getStatus() {
    return status;
  }
}
