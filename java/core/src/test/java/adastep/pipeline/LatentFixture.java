package adastep.pipeline;

import adastep.checkpoint.Checkpoint;
import adastep.model.Condition;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.solver.Schedule;
import com.google.gson.FieldNamingPolicy;
import com.google.gson.GsonBuilder;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * A tiny latent pipeline with seeded weights, and the images that {@code
 * bench/peers/pipeline_fixtures.py} records with diffusers.
 *
 * @param files the contents of the pipeline's configs and tokenizers, by relative path
 */
public record LatentFixture(
    long seed, int width, int height, Map<String, String> files, List<Run> runs) {

  /** One call of a pipeline. Null selects the default of an option. */
  record Run(
      int steps,
      List<String> prompts,
      List<Integer> labels,
      String negativePrompt,
      Double guidance,
      List<Double> stepGuidance,
      Double strength,
      boolean mask,
      String expected) {

    Schedule createSchedule(ScoreModel model) {
      Schedule schedule = Schedule.of(model, steps).withGuidance(stepGuidance);
      return strength == null ? schedule : schedule.cutToStrength(strength);
    }

    /** Returns the condition of each sample. */
    List<Condition> createConditions(Shape imageShape) {
      Condition base = Condition.NONE;
      base = negativePrompt == null ? base : base.withNegativePrompt(negativePrompt);
      base = guidance == null ? base : base.withGuidance(guidance);
      base = mask || strength != null ? base.withImage(imageShape, createImage(imageShape)) : base;
      Shape maskShape = Shape.of(1, imageShape.height(), imageShape.width());
      base = mask ? base.withMask(maskShape, createMask(maskShape)) : base;
      List<Condition> conditions =
          Stream.concat(
                  prompts.stream().map(base::withPrompt), labels.stream().map(base::withLabel))
              .toList();
      return conditions.isEmpty() ? List.of(base) : conditions;
    }
  }

  public static LatentFixture loadResource(String name) throws IOException {
    try (InputStream in =
        LatentFixture.class.getResourceAsStream("latent-fixtures/" + name + ".json")) {
      return parse(new String(in.readAllBytes(), StandardCharsets.UTF_8));
    }
  }

  static LatentFixture parse(String json) {
    return new GsonBuilder()
        .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
        .create()
        .fromJson(json, LatentFixture.class);
  }

  public static float[] createImage(Shape shape) {
    float[] values = new float[shape.elements()];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) Math.sin(0.37 * i);
    }
    return values;
  }

  public static float[] createMask(Shape shape) {
    float[] values = new float[shape.elements()];
    for (int i = 0; i < values.length; i++) {
      values[i] = (i * 7 % 11) / 11f;
    }
    return values;
  }

  /** Writes the files, which contain no weights, and returns {@code directory}. */
  public Path writeFiles(Path directory) throws IOException {
    for (Map.Entry<String, String> file : files.entrySet()) {
      Path path = directory.resolve(file.getKey());
      Files.createDirectories(path.getParent());
      Files.writeString(path, file.getValue());
    }
    return directory;
  }

  public Checkpoint openCheckpoint(Path directory) throws IOException {
    return Checkpoint.seeded(writeFiles(directory), seed).withSize(width, height);
  }
}
