package adastep.cuda;

import adastep.BadInputException;
import adastep.graph.Node;
import java.lang.System.Logger.Level;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;

/**
 * Chooses for each block between the fused kernels and the block's unfused parts. A kernel is
 * selected only if it is faster than the parts on this device and matches them within {@link
 * #TOLERANCE}.
 */
final class BlockTuner {
  static final String SELECTION_PROPERTY = "adastep.cuda.kernels";

  /** The selection that times and validates the kernels. A kernel name prefix forces a kernel. */
  static final String AUTOMATIC_SELECTION = "auto";

  /** The selection that disables fusion. */
  static final String LIBRARY_SELECTION = "library";

  /** Disables fusion, because whole networks with fused kernels are untested on a GPU. */
  static final String DEFAULT_SELECTION = LIBRARY_SELECTION;

  /** The maximum relative error: 10 times the float16 rounding error of the maximum value. */
  static final double TOLERANCE = 5e-3;

  private static final System.Logger LOG = System.getLogger(EngineChooser.class.getName());
  private static final String UNFUSED_CHOICE = "unfused";

  /** Increment when a kernel changes, to invalidate the cached choices. */
  private static final int KERNEL_VERSION = 2;

  private static final double LAUNCH_OVERHEAD_SECONDS = 30e-6;
  private static final double SCREENING_FACTOR = 1.3;

  private final ProgramContext context;
  private final EngineCache cache;
  private final String kernelSelection;

  BlockTuner(ProgramContext context, EngineCache cache, String kernelSelection) {
    this.context = context;
    this.cache = cache;
    this.kernelSelection = kernelSelection;
  }

  static void checkSelection(String kernelSelection) {
    List<String> kernelNames = BlockKernel.ALL_KERNELS.stream().map(BlockKernel::getName).toList();
    if (!List.of(AUTOMATIC_SELECTION, LIBRARY_SELECTION).contains(kernelSelection)
        && kernelNames.stream().noneMatch(kernelName -> kernelName.startsWith(kernelSelection))) {
      throw new BadInputException(
          "%s must be %s, %s or a prefix of one of %s; got %s"
              .formatted(
                  SELECTION_PROPERTY,
                  AUTOMATIC_SELECTION,
                  LIBRARY_SELECTION,
                  kernelNames,
                  kernelSelection));
    }
  }

  /** Returns the graph as operations, {@link FusedBlock}s and {@link DeferredGate}s. */
  List<? extends Node> chooseSteps() {
    TensorLayout layout = context.layout();
    return DeferredGate.deferGates(
        kernelSelection.equals(LIBRARY_SELECTION)
            ? layout.graph().getOps()
            : expandBlocks(CudaFusion.findBlocks(layout.graph())));
  }

  private List<Node> expandBlocks(List<Node> nodes) {
    List<Node> steps = new ArrayList<>();
    for (Node node : nodes) {
      if (node instanceof Block block) {
        chooseKernel(block)
            .ifPresentOrElse(steps::add, () -> steps.addAll(expandBlocks(block.unfusedParts())));
      } else {
        steps.add(node);
      }
    }
    return steps;
  }

  private Optional<FusedBlock> chooseKernel(Block block) {
    if (!kernelSelection.equals(AUTOMATIC_SELECTION)) {
      return planCandidates(block, kernel -> kernel.getName().startsWith(kernelSelection)).stream()
          .findFirst();
    }
    String cacheKey =
        "%s, kernels %s, batch %s, %s, statistics %s"
            .formatted(
                context.chooser().getPlatform(),
                KERNEL_VERSION,
                context.batchSize(),
                block.toCacheKey(),
                context.layout().findNorms(block.output()).findAny().isPresent());
    String cachedChoice = cache.getChoice(cacheKey);
    Optional<FusedBlock> choice =
        planCandidates(block, kernel -> kernel.getName().equals(cachedChoice)).stream().findFirst();
    if (choice.isEmpty() && !cachedChoice.equals(UNFUSED_CHOICE)) {
      List<FusedBlock> candidates =
          planCandidates(block, kernel -> kernel.isTuningCandidate(block, context.batchSize()));
      choice = candidates.isEmpty() ? Optional.empty() : findFastestKernel(candidates);
      cache.putChoice(
          cacheKey, choice.map(fusedBlock -> fusedBlock.kernel().getName()).orElse(UNFUSED_CHOICE));
    }
    return choice;
  }

  private List<FusedBlock> planCandidates(Block block, Predicate<BlockKernel> kernelFilter) {
    return BlockKernel.ALL_KERNELS.stream()
        .filter(kernel -> kernel.supportsBlockKind(block) && kernelFilter.test(kernel))
        .flatMap(kernel ->
            FusedBlock.planBlock(context.stream(), context.batchSize(), block, kernel).stream())
        .toList();
  }

  private Optional<FusedBlock> findFastestKernel(List<FusedBlock> candidates) {
    Block block = candidates.getFirst().block();
    List<Node> unfusedSteps = expandBlocks(block.unfusedParts());
    CudaStream stream = context.stream();
    try (ResourceStack cleanup = new ResourceStack()) {
      BlockTrial trial = new BlockTrial(context, candidates.getFirst(), unfusedSteps, cleanup);
      double bestSeconds = EventTimer.measureGraphSeconds(stream, trial::runReference);
      LOG.log(Level.DEBUG, "{0}: unfused, {1} us", block.toCacheKey(), bestSeconds * 1e6);
      Optional<FusedBlock> bestCandidate = Optional.empty();
      for (FusedBlock candidate : candidates) {
        String kernelName = candidate.kernel().getName();
        try (ResourceStack weightCleanup = new ResourceStack()) {
          Runnable launch = trial.createLaunch(candidate, weightCleanup);
          double relativeError = trial.measureError(launch);
          if (!(relativeError <= TOLERANCE)) {
            LOG.log(
                Level.WARNING,
                "{0}: {1} is rejected; relative error {2} exceeds the tolerance",
                block.toCacheKey(),
                kernelName,
                Double.toString(relativeError));
            continue;
          }
          double seconds = EventTimer.measureSeconds(stream, launch);
          if (seconds < SCREENING_FACTOR * bestSeconds + LAUNCH_OVERHEAD_SECONDS) {
            seconds = EventTimer.measureGraphSeconds(stream, launch);
          }
          LOG.log(
              Level.DEBUG,
              "  {0}, {1} us, relative error {2}",
              kernelName,
              seconds * 1e6,
              Float.toString((float) relativeError));
          if (seconds < bestSeconds) {
            bestSeconds = seconds;
            bestCandidate = Optional.of(candidate);
          }
        } catch (CudaException e) {
          LOG.log(
              Level.WARNING,
              "{0}: {1} failed: {2}",
              block.toCacheKey(),
              kernelName,
              e.getMessage());
        }
      }
      // Throws on a device fault, so that the result is not cached.
      stream.synchronizeStream();
      return bestCandidate;
    }
  }
}
