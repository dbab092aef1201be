package adastep.cuda;

import adastep.AdastepException;
import adastep.cuda.EngineLibraries.Engine;
import adastep.cuda.EngineLibraries.EngineProvider;
import adastep.cuda.EngineLibraries.Epilogue;
import adastep.cuda.EngineLibraries.Operands;
import java.lang.System.Logger.Level;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Selects the fastest launch for a convolution: an engine with a fused epilogue, or an unfused
 * engine followed by the epilogue kernel. An engine is eligible only after it has run in a captured
 * graph.
 */
final class EngineChooser {
  private static final System.Logger LOG = System.getLogger(EngineChooser.class.getName());
  private static final int MAX_TIMED_ENGINE_COUNT = 8;
  private static final int HALF_EXPONENT_MASK = 0x7c00;

  /** Some engines are compiled on first use, which takes about a second each. */
  private static final long AUTOTUNE_TIMEOUT_NANOS = 500_000_000;

  private record Problem(ConvolutionShape convolution, Epilogue epilogue) {
    /** The format is persistent: existing cache files use it. */
    String toCacheKey() {
      return ("Problem[convolution=PlainConvolution[elementBytes=%s, images=%s, "
              + "height=%s, width=%s, channels=%s, outputs=%s, rows=%s, columns=%s, stride=%s, "
              + "padTop=%s, padLeft=%s%s], epilogue=Epilogue[bias=%s, residualScale=%s%s]]")
          .formatted(
              convolution.elementBytes(),
              convolution.batchSize(),
              convolution.height(),
              convolution.width(),
              convolution.channels(),
              convolution.outputChannels(),
              convolution.filterHeight(),
              convolution.filterWidth(),
              convolution.stride(),
              convolution.padTop(),
              convolution.padLeft(),
              convolution.allowsTf32() ? ", tf32" : "",
              epilogue.hasBias(),
              epilogue.residualScale(),
              epilogue.hasTanhGelu() ? ", tanhGelu" : "");
    }
  }

  /**
   * The engines for {@code problem}. {@code launchFactory} creates the complete launch from an
   * engine.
   */
  private record Strategy(String name, Problem problem, Function<Engine, Runnable> launchFactory) {}

  private record Trial(String choice, Runnable launch, double milliseconds) {}

  private final CudaStream stream;
  private final EngineProvider engineProvider;
  private final EngineCache cache;
  private final String platform;
  private final AttentionChooser attentionChooser;
  private final Map<Problem, List<Engine>> enginesByProblem = new HashMap<>();
  private final Set<Engine> nanPropagatingEngines = new HashSet<>();
  private String lastFailureMessage = "the libraries returned no engine";

  /** {@code platform} is the cache key's prefix: the GPU model and the library versions. */
  EngineChooser(
      CudaStream stream, EngineProvider engineProvider, EngineCache cache, String platform) {
    this.stream = stream;
    this.engineProvider = engineProvider;
    this.cache = cache;
    this.platform = platform;
    this.attentionChooser = new AttentionChooser(stream, engineProvider, cache, platform);
  }

  AttentionChooser getAttentionChooser() {
    return attentionChooser;
  }

  String getPlatform() {
    return platform;
  }

  /**
   * Returns the launch of {@code convolution} without an epilogue, followed by {@code
   * epilogueKernel}.
   */
  Runnable chooseUnfused(ConvolutionShape convolution, Operands operands, Runnable epilogueKernel) {
    return chooseLaunch(List.of(createUnfusedStrategy(convolution, operands, epilogueKernel)));
  }

  /**
   * Returns the launch of {@code convolution} with {@code epilogue}, either fused or applied by
   * {@code epilogueKernel}.
   */
  Runnable chooseWithEpilogue(
      ConvolutionShape convolution, Epilogue epilogue, Operands operands, Runnable epilogueKernel) {
    if (epilogue.equals(Epilogue.NONE)) {
      return chooseUnfused(convolution, operands, () -> {});
    }
    Problem fusedProblem = new Problem(convolution, epilogue);
    return chooseLaunch(
        List.of(
            new Strategy(
                "fused",
                fusedProblem,
                engine -> bindIfPropagatesNan(engine, convolution, operands)),
            createUnfusedStrategy(convolution, operands, epilogueKernel)));
  }

  private static Strategy createUnfusedStrategy(
      ConvolutionShape convolution, Operands fusedOperands, Runnable epilogueKernel) {
    Operands operands =
        new Operands(
            fusedOperands.inputAddress(),
            fusedOperands.filterAddress(),
            0,
            0,
            fusedOperands.outputAddress(),
            fusedOperands.workspaceAddress());
    return new Strategy(
        "bare",
        new Problem(convolution, Epilogue.NONE),
        engine -> {
          Runnable convolutionLaunch = engine.bindOperands(operands);
          return () -> {
            convolutionLaunch.run();
            epilogueKernel.run();
          };
        });
  }

  private Runnable chooseLaunch(List<Strategy> strategies) {
    String cacheKey = platform + ", " + strategies.getFirst().problem().toCacheKey();
    Runnable cachedLaunch = findCachedLaunch(strategies, cache.getChoice(cacheKey));
    if (cachedLaunch != null) {
      return cachedLaunch;
    }
    Trial bestTrial = null;
    for (Strategy strategy : strategies) {
      bestTrial = selectFaster(bestTrial, findFastestEngine(strategy));
    }
    if (bestTrial == null) {
      throw new AdastepException("no engine supports " + cacheKey + ": " + lastFailureMessage);
    }
    LOG.log(
        Level.DEBUG, "{0}: {1}, {2} ms", cacheKey, bestTrial.choice(), bestTrial.milliseconds());
    cache.putChoice(cacheKey, bestTrial.choice());
    return bestTrial.launch();
  }

  /**
   * Returns the launch that {@code choice} selects from {@code strategies}, or null. {@code choice}
   * indexes a list of valid engines, so a stale entry affects only speed.
   */
  private @Nullable Runnable findCachedLaunch(List<Strategy> strategies, String choice) {
    for (Strategy strategy : strategies) {
      if (!choice.startsWith(strategy.name())) {
        continue;
      }
      List<Engine> candidates = listCandidates(strategy);
      for (int i = 0; i < candidates.size(); i++) {
        if (choice.equals(strategy.name() + " " + i)) {
          return tryLaunch(strategy, candidates.get(i));
        }
      }
    }
    return null;
  }

  private @Nullable Trial findFastestEngine(Strategy strategy) {
    List<Engine> candidates = listCandidates(strategy);
    long startNanos = System.nanoTime();
    Trial bestTrial = null;
    int timedCount = 0;
    for (int i = 0; i < candidates.size() && timedCount < MAX_TIMED_ENGINE_COUNT; i++) {
      Runnable launch = tryLaunch(strategy, candidates.get(i));
      Trial trial = launch == null ? null : timeLaunch(strategy.name() + " " + i, launch);
      bestTrial = selectFaster(bestTrial, trial);
      if (trial != null
          && ++timedCount > 1
          && System.nanoTime() - startNanos > AUTOTUNE_TIMEOUT_NANOS) {
        break;
      }
    }
    return bestTrial;
  }

  private List<Engine> listCandidates(Strategy strategy) {
    try {
      return enginesByProblem.computeIfAbsent(
          strategy.problem(),
          problem -> engineProvider.listEngines(problem.convolution(), problem.epilogue()));
    } catch (CudaException e) {
      recordFailure(e);
      return List.of();
    }
  }

  private @Nullable Runnable tryLaunch(Strategy strategy, Engine engine) {
    try {
      Runnable launch = strategy.launchFactory().apply(engine);
      launch.run();
      return launch;
    } catch (AdastepException e) {
      recordFailure(e);
      return null;
    }
  }

  private @Nullable Trial timeLaunch(String choice, Runnable launch) {
    try {
      return new Trial(choice, launch, EventTimer.measureGraphSeconds(stream, launch) * 1e3);
    } catch (CudaException e) {
      recordFailure(e);
      return null;
    }
  }

  /**
   * Binds {@code engine} to {@code operands}, or throws if it discards NaN. A fused engine may
   * implement the identity activation as a clamp.
   */
  private Runnable bindIfPropagatesNan(
      Engine engine, ConvolutionShape convolution, Operands operands) {
    if (!nanPropagatingEngines.contains(engine)) {
      if (!propagatesNan(engine, convolution, operands)) {
        throw new AdastepException("the engine does not propagate NaN");
      }
      nanPropagatingEngines.add(engine);
    }
    return engine.bindOperands(operands);
  }

  /** Runs {@code engine} with a filter of NaNs, and checks that the first output is not finite. */
  private boolean propagatesNan(
      Engine engine, ConvolutionShape convolution, Operands actualOperands) {
    try (ResourceStack cleanup = new ResourceStack()) {
      long filterAddress =
          stream.getAllocator().allocateDeviceMemory(convolution.getFilterBytes(), cleanup);
      stream.fillWithNan(filterAddress, convolution.getFilterBytes());
      Operands operands =
          new Operands(
              actualOperands.inputAddress(),
              filterAddress,
              actualOperands.biasAddress(),
              actualOperands.residualAddress(),
              actualOperands.outputAddress(),
              actualOperands.workspaceAddress());
      engine.bindOperands(operands).run();
      ByteBuffer firstElement = Pointers.allocateBytes(Float.BYTES);
      stream.downloadFloats(actualOperands.outputAddress(), firstElement.asFloatBuffer());
      return convolution.isHalfPrecision()
          ? (firstElement.getShort() & HALF_EXPONENT_MASK) == HALF_EXPONENT_MASK
          : !Float.isFinite(firstElement.getFloat());
    }
  }

  private void recordFailure(AdastepException failure) {
    lastFailureMessage = String.valueOf(failure.getMessage());
    LOG.log(Level.DEBUG, "skipping an engine: {0}", lastFailureMessage);
  }

  private static @Nullable Trial selectFaster(
      @Nullable Trial firstTrial, @Nullable Trial secondTrial) {
    boolean isFirstFaster =
        secondTrial == null
            || (firstTrial != null && firstTrial.milliseconds() <= secondTrial.milliseconds());
    return isFirstFaster ? firstTrial : secondTrial;
  }
}
