package adastep.backend;

import java.util.List;

/** A network with the memory for one batch size. One thread uses it at a time. */
public interface Program extends AutoCloseable {
  /**
   * Runs the network on a full batch of noise. The first call has cold caches, so repeat the call
   * for representative times.
   *
   * @return each fused operation's time in execution order, without the input and output copies
   */
  List<OpTime> timeOperations();

  @Override
  void close();
}
