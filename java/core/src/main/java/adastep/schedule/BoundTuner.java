package adastep.schedule;

import adastep.model.NoiseScale;
import adastep.schedule.GreedyChoosing.Limits;
import adastep.schedule.internal.Timesteps;
import java.util.Arrays;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;

/**
 * Evaluates and minimizes the error bound on a model's timesteps. Each method preserves the first
 * timestep and the step count, and returns strictly decreasing timesteps of the scale.
 *
 * @param scale the model's noise scale
 * @param errorBound the bound to minimize
 */
public record BoundTuner(NoiseScale scale, ErrorBound errorBound) {
  /** A sweep count that runs GC until a sweep changes no timestep. */
  public static final int TO_CONVERGENCE = GreedyChoosing.TO_CONVERGENCE;

  /**
   * The number of timesteps into which {@link #gc} and {@link #findExactMinimum} divide a
   * continuous scale.
   */
  private static final int CONTINUOUS_GRID_SIZE = 3000;

  /**
   * Creates a tuner for a measured loss.
   *
   * @param scale the model's noise scale
   * @param profile the loss, which is interpolated at missing timesteps
   * @param smoothness the paper's L(t)
   * @param ratio the paper's C
   */
  public BoundTuner(NoiseScale scale, LossProfile profile, Smoothness smoothness, double ratio) {
    this(scale, new ErrorBound(profile.createInterpolant(scale), smoothness::evaluateAt, ratio));
  }

  /**
   * {@return a tuner for the theoretical loss {@code c / s^2}, which requires no model call}
   *
   * @param scale the model's noise scale
   * @param c the constant of the loss
   * @param smoothness the paper's L(t)
   * @param ratio the paper's C
   */
  public static BoundTuner ofTheoreticalLoss(
      NoiseScale scale, double c, Smoothness smoothness, double ratio) {
    return new BoundTuner(
        scale, new ErrorBound(ErrorBound.theoreticalLoss(c), smoothness::evaluateAt, ratio));
  }

  /**
   * {@return the error bound of {@code timesteps}}
   *
   * @param timesteps strictly decreasing or strictly increasing timesteps
   */
  public double computeBound(double[] timesteps) {
    return errorBound.computeBound(toPaperTimes(validateAndSort(timesteps)));
  }

  /**
   * Runs GA with an adaptive rate until the bound converges. The bound never increases.
   *
   * @param initialTimesteps the initial timesteps
   * @return the tuned timesteps
   */
  public double[] runGradientAdjusting(double[] initialTimesteps) {
    double[] ascendingTimesteps = validateAndSort(initialTimesteps);
    double[] adjustedTimesteps =
        roundToTimesteps(
            createGradientAdjusting().minimizeBound(toPaperTimes(ascendingTimesteps)),
            ascendingTimesteps);
    // Rounding can increase the bound by more than the descent reduced it.
    return computeBound(adjustedTimesteps) < computeBound(initialTimesteps)
        ? adjustedTimesteps
        : Timesteps.reverseOrder(ascendingTimesteps);
  }

  /**
   * Runs GA at a fixed rate, as in the paper.
   *
   * @param initialTimesteps the initial timesteps
   * @param learningRate the learning rate
   * @param iterationCount the number of gradient steps
   * @return the tuned timesteps
   * @throws adastep.BadInputException if GA diverges at {@code learningRate}
   */
  public double[] runGradientAdjusting(
      double[] initialTimesteps, double learningRate, int iterationCount) {
    double[] ascendingTimesteps = validateAndSort(initialTimesteps);
    return roundToTimesteps(
        createGradientAdjusting()
            .minimizeAtFixedRate(toPaperTimes(ascendingTimesteps), learningRate, iterationCount),
        ascendingTimesteps);
  }

  /**
   * Runs GC.
   *
   * @param initialTimesteps the initial timesteps
   * @param maxSweeps the maximum number of sweeps, or {@link #TO_CONVERGENCE}
   * @param applyLimits whether to apply {@link Limits#ofImageExperiments}
   * @return the tuned timesteps
   */
  public double[] gc(double[] initialTimesteps, int maxSweeps, boolean applyLimits) {
    double[] ascendingTimesteps = validateAndSort(initialTimesteps);
    double[] grid = createGrid(ascendingTimesteps);
    int[] indices = new int[ascendingTimesteps.length + 1];
    Arrays.setAll(
        indices, k -> k == 0 ? 0 : Arrays.binarySearch(grid, ascendingTimesteps[k - 1]) + 1);
    // A first timestep above that of leading spacing implies larger gaps, so the limits are scaled
    // proportionally.
    int equivalentGridSize =
        (int)
            ((indices[ascendingTimesteps.length] - 1L)
                * ascendingTimesteps.length
                / Math.max(1, ascendingTimesteps.length - 1));
    Limits limits =
        applyLimits
            ? Limits.ofImageExperiments(
                Math.max(getGridSize(), equivalentGridSize), ascendingTimesteps.length)
            : Limits.NONE;
    return toTimesteps(
        grid,
        new GreedyChoosing(createGridCost(grid, ascendingTimesteps), limits)
            .runSweeps(indices, maxSweeps));
  }

  /**
   * {@return the timesteps that minimize the bound}
   *
   * @param initialTimesteps the initial timesteps
   */
  public double[] findExactMinimum(double[] initialTimesteps) {
    double[] ascendingTimesteps = validateAndSort(initialTimesteps);
    double[] grid = createGrid(ascendingTimesteps);
    int steps = ascendingTimesteps.length;
    return toTimesteps(
        grid,
        new ShortestPath(grid.length + 1, steps, createGridCost(grid, ascendingTimesteps))
            .findPath(steps));
  }

  private double[] validateAndSort(double[] timesteps) {
    return Timesteps.reverseOrder(Timesteps.validateAndSort(scale, timesteps));
  }

  /** Returns 0, followed by the {@link PaperTime} of each timestep. */
  private double[] toPaperTimes(double[] ascendingTimesteps) {
    DoubleStream positiveTimes =
        Arrays.stream(ascendingTimesteps).map(timestep -> PaperTime.of(scale.getLevel(timestep)));
    return DoubleStream.concat(DoubleStream.of(0), positiveTimes).toArray();
  }

  private GradientAdjusting createGradientAdjusting() {
    return new GradientAdjusting(
        errorBound, PaperTime.of(scale.getLevel(Timesteps.findMinUsableTimestep(scale))));
  }

  private double[] roundToTimesteps(double[] times, double[] initialTimesteps) {
    double[] descendingTimesteps = new double[initialTimesteps.length];
    Arrays.setAll(
        descendingTimesteps, i -> PaperTime.toTimestep(scale, times[initialTimesteps.length - i]));
    descendingTimesteps[0] = initialTimesteps[initialTimesteps.length - 1];
    return Timesteps.roundToDistinct(scale, descendingTimesteps);
  }

  private int getGridSize() {
    return scale.isDiscrete() ? (int) scale.getMaxTimestep() + 1 : CONTINUOUS_GRID_SIZE;
  }

  /**
   * Returns the candidate timesteps: {@code initialTimesteps}, with each interval uniformly
   * subdivided.
   */
  private double[] createGrid(double[] initialTimesteps) {
    double spacing =
        scale.isDiscrete()
            ? 1
            : (scale.getMaxTimestep() - scale.getMinTimestep()) / CONTINUOUS_GRID_SIZE;
    DoubleStream.Builder grid = DoubleStream.builder();
    double lowerTimestep = scale.getMinTimestep();
    for (double upperTimestep : initialTimesteps) {
      int intervalCount = (int) Math.ceil((upperTimestep - lowerTimestep) / spacing - 1e-6);
      for (int intervalIndex = 0; intervalIndex < intervalCount; intervalIndex++) {
        grid.add(
            scale.findNearestTimestep(
                lowerTimestep + (upperTimestep - lowerTimestep) * intervalIndex / intervalCount));
      }
      grid.add(upperTimestep);
      lowerTimestep = upperTimestep;
    }
    return grid.build()
        .distinct()
        .filter(timestep -> scale.getLevel(timestep).sigma() > 0)
        .toArray();
  }

  private ShortestPath.Cost createGridCost(double[] grid, double[] initialTimesteps) {
    // Throws unless the initial bound is finite, which guarantees that the minimum is finite.
    errorBound.computeBound(toPaperTimes(initialTimesteps));
    return errorBound.createGridCost(toPaperTimes(grid));
  }

  /** Converts {@code path}, in which index 0 is the clean level, to decreasing timesteps. */
  private static double[] toTimesteps(double[] grid, int[] path) {
    return IntStream.range(1, path.length)
        .mapToDouble(k -> grid[path[path.length - k] - 1])
        .toArray();
  }
}
