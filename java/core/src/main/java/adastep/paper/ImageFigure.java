package adastep.paper;

import adastep.Progress;
import adastep.data.SampleSource;
import adastep.model.ModelSpec;
import adastep.model.ScoreModel;
import adastep.schedule.BoundTuner;
import adastep.schedule.LossProfile;
import adastep.schedule.Smoothness;
import adastep.schedule.Spacing;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.tune.BoundSettings;
import adastep.tune.LossProfiler;
import adastep.tune.internal.FloatVectors;
import adastep.tune.internal.ProfileKnots;
import adastep.tune.internal.Teacher;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Reproduces the paper's Figure 5 on any model: 5 DDIM steps, with leading spacing and after GC.
 */
public final class ImageFigure {
  private static final int STEPS = 5;
  private static final int REFERENCE_STEPS = 48;
  private static final long SEED = 0;

  /**
   * The samples of one schedule.
   *
   * @param name the label in the figure
   * @param schedule the schedule
   * @param samples the samples, contiguous in sample order
   * @param error their mean RMS distance from the reference samples for the same noise
   */
  public record Panel(String name, Schedule schedule, FloatBuffer samples, double error) {}

  /**
   * The data of the figure.
   *
   * @param profile the measured loss
   * @param panels the 5-step panels
   * @param reference the 48-step panel that they are compared with
   */
  public record Result(LossProfile profile, List<Panel> panels, Panel reference) {}

  private final ScoreModel model;
  private final int sampleCount;
  private final UnaryOperator<Schedule> clipping;
  private final Progress progress;

  /**
   * Configures the experiment.
   *
   * @param model the model
   * @param sampleCount the number of images on which each loss and each error is measured
   * @param clipping sets the clipping of each schedule
   * @param progress receives progress updates
   */
  public ImageFigure(
      ScoreModel model, int sampleCount, UnaryOperator<Schedule> clipping, Progress progress) {
    this.model = model;
    this.sampleCount = sampleCount;
    this.clipping = clipping;
    this.progress = progress;
  }

  /**
   * Measures the loss, tunes the schedules and generates their samples.
   *
   * @param data the images on which the loss is measured, or null to use the reference samples
   * @return the data of the figure
   */
  public Result computeFigure(@Nullable SampleSource data) {
    ModelSpec spec = model.spec();
    // Profiles data first, so that a corrupt file is rejected before any sampling.
    LossProfile dataProfile = data == null ? null : measureProfile(data);
    Schedule referenceSchedule =
        clipping.apply(Schedule.of(model, Solver.DPMPP_2M, Spacing.QUADRATIC, REFERENCE_STEPS));
    String referenceName = REFERENCE_STEPS + " steps of " + referenceSchedule.solver();
    float[] referenceSamples = generateSamples(referenceName, referenceSchedule);
    LossProfile profile =
        dataProfile != null
            ? dataProfile
            : measureProfile(SampleSource.of(spec.shape(), referenceSamples));

    BoundSettings settings = BoundSettings.PAPER;
    double[] leadingTimesteps = Spacing.LEADING.timesteps(spec, STEPS);
    List<Panel> panels =
        new ArrayList<>(List.of(createPanel("leading", leadingTimesteps, referenceSamples)));
    for (Smoothness smoothness : Smoothness.values()) {
      BoundTuner tuner = new BoundTuner(spec.scale(), profile, smoothness, settings.ratio());
      panels.add(
          createPanel(
              "GC, " + smoothness,
              tuner.gc(leadingTimesteps, settings.sweeps(), settings.limited()),
              referenceSamples));
    }
    BoundTuner tuner =
        new BoundTuner(spec.scale(), profile, settings.smoothness(), settings.ratio());
    panels.add(
        createPanel(
            "exact, " + settings.smoothness(),
            tuner.findExactMinimum(leadingTimesteps),
            referenceSamples));
    return new Result(
        profile,
        panels,
        new Panel(referenceName, referenceSchedule, FloatBuffer.wrap(referenceSamples), 0));
  }

  private LossProfile measureProfile(SampleSource data) {
    return LossProfiler.computeProfile(
        model, data, sampleCount, ProfileKnots.selectTimesteps(model.spec()), SEED, progress);
  }

  private Panel createPanel(String name, double[] timesteps, float[] referenceSamples) {
    Schedule schedule = clipping.apply(Schedule.of(model, Solver.DDIM, timesteps));
    float[] samples = generateSamples(name, schedule);
    double errorSum =
        FloatVectors.computeRmsDistances(samples, referenceSamples, sampleCount).sum();
    return new Panel(name, schedule, FloatBuffer.wrap(samples), errorSum / sampleCount);
  }

  private float[] generateSamples(String name, Schedule schedule) {
    return Teacher.generateSamples(
        model, schedule, sampleCount, SEED, "Sampling " + name, progress);
  }
}
