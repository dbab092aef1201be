package adastep.cuda;

import adastep.BadInputException;
import java.util.List;

/**
 * The interface to cuDNN and cuBLASLt: engines that compute a {@link ConvolutionShape} or an {@link
 * AttentionShape}.
 */
interface EngineLibraries {
  /**
   * Loads the libraries, and returns their names and versions.
   *
   * @throws BadInputException if a library is missing, with installation instructions
   */
  String loadLibraries();

  /**
   * Creates library handles for one thread and {@code stream}. {@code cleanup} owns their
   * resources.
   */
  EngineProvider openEngines(CudaStream stream, ResourceStack cleanup);

  /** The library handles of one stream. */
  @FunctionalInterface
  interface EngineProvider {
    /**
     * Lists deterministic engines that accumulate in float32, in descending order of expected
     * speed. The list may be empty for a fused {@code epilogue}.
     */
    List<Engine> listEngines(ConvolutionShape convolution, Epilogue epilogue);

    /** Lists the engines for {@code attention}, with the guarantees of {@link #listEngines}. */
    default List<AttentionEngine> listAttentionEngines(AttentionShape attention) {
      return List.of();
    }
  }

  /** One convolution algorithm. It throws {@link CudaException} if the problem is unsupported. */
  @FunctionalInterface
  interface Engine {
    /** Returns a launch of this engine on {@code operands}. */
    Runnable bindOperands(Operands operands);
  }

  /**
   * The terms that are added to a convolution's output.
   *
   * @param residualScale 0 if there is no residual
   * @param hasTanhGelu whether the tanh form of GELU is applied to the sum
   */
  record Epilogue(boolean hasBias, float residualScale, boolean hasTanhGelu) {
    static final Epilogue NONE = new Epilogue(false, 0);
    static final Epilogue BIAS_AND_TANH_GELU = new Epilogue(true, 0, true);

    Epilogue(boolean hasBias, float residualScale) {
      this(hasBias, residualScale, false);
    }

    boolean hasResidual() {
      return residualScale != 0;
    }
  }

  /** Device addresses, aligned to 256 bytes. Operands that the epilogue does not use are 0. */
  record Operands(
      long inputAddress,
      long filterAddress,
      long biasAddress,
      long residualAddress,
      long outputAddress,
      long workspaceAddress) {}

  /** One attention algorithm. It throws {@link CudaException} if the problem is unsupported. */
  @FunctionalInterface
  interface AttentionEngine {
    /** Returns a launch of this engine on {@code operands}. */
    Runnable bindOperands(AttentionOperands operands);
  }

  /** Device addresses, aligned to 16 bytes. */
  record AttentionOperands(
      long queryAddress,
      long keyAddress,
      long valueAddress,
      long outputAddress,
      long workspaceAddress) {}
}
