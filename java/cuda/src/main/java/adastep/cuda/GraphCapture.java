package adastep.cuda;

import adastep.cuda.jni.CudaLibrary;

/** A sequence of launches, captured as an executable CUDA graph. */
record GraphCapture(long graphHandle) {
  private static final Object CAPTURE_LOCK = new Object();

  /** Captures the launches of {@code work}. No other thread may use {@code stream} meanwhile. */
  static GraphCapture captureLaunches(CudaStream stream, Runnable work, ResourceStack cleanup) {
    long queueHandle = stream.getQueueHandle();
    long[] graphHandle = new long[1];
    int status;
    synchronized (CAPTURE_LOCK) {
      CudaStream.checkStatus(CudaLibrary.adastep_cuda_begin_capture(queueHandle));
      try {
        work.run();
      } finally {
        status = CudaLibrary.adastep_cuda_end_capture(queueHandle, graphHandle);
        if (status == 0) {
          cleanup.addReleaseAction(
              () -> CudaLibrary.adastep_cuda_destroy_graph(queueHandle, graphHandle[0]));
        }
      }
    }
    CudaStream.checkStatus(status);
    return new GraphCapture(graphHandle[0]);
  }

  /**
   * Runs {@code synchronizingCall}, which synchronises the device and would invalidate any active
   * capture.
   */
  static void runOutsideCapture(Runnable synchronizingCall) {
    synchronized (CAPTURE_LOCK) {
      synchronizingCall.run();
    }
  }

  void launchGraph(CudaStream stream) {
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_launch_graph(stream.getQueueHandle(), graphHandle));
  }
}
