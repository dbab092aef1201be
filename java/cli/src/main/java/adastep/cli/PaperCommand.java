package adastep.cli;

import adastep.BadInputException;
import adastep.data.SampleSource;
import adastep.internal.Checks;
import adastep.io.AtomicFile;
import adastep.model.Level;
import adastep.model.ScoreModel;
import adastep.paper.GaussianFigures;
import adastep.paper.GaussianFigures.ReportedValue;
import adastep.paper.ImageFigure;
import adastep.paper.ImageFigure.Panel;
import adastep.schedule.internal.Timesteps;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

@Command(
    description =
        "Reproduces the paper's Figures 1, 2, 3 and 5, and compares the published and computed values.")
final class PaperCommand implements Runnable {
  @Spec private CommandSpec commandSpec;

  @Mixin private final ModelOptions modelOptions = new ModelOptions();

  @Mixin private final DataOptions dataOptions = new DataOptions();

  @Option(
      names = "--count",
      paramLabel = "N",
      description = "Images for each of Figure 5's losses and errors. Default: 128.")
  private int imageCount = 128;

  @Option(names = "--out", paramLabel = "FILE", description = "Default: paper.html.")
  private Path outputFile = Path.of("paper.html");

  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    Checks.requireAtLeastOne("--count", imageCount);
    AtomicFile.checkWritable(outputFile);
    OutputKind.PAPER_PAGE.checkDefaultPath(commandSpec, "--out", outputFile);
    try (console;
        modelOptions) {
      ScoreModel model = modelOptions.openModel(console);
      if (!model.spec().shape().isImage()) {
        throw new BadInputException(
            "Figure 5 requires image samples; got shape " + model.spec().shape());
      }
      SampleSource source = dataOptions.openSource(model, modelOptions).orElse(null);
      modelOptions.printSelectedDevice(console);
      ImageFigure.Result imageResult =
          new ImageFigure(
                  model, imageCount, schedule -> modelOptions.applyClip(schedule, model), console)
              .computeFigure(source);
      if (source != null) {
        source.getDiagnostics().forEach(console::printMessage);
      }
      List<ReportedValue> publishedValues = GaussianFigures.reproduceReportedValues();
      String dataName =
          Objects.toString(dataOptions.getDataPath(), "the model's generated samples");
      AtomicFile.write(
          outputFile,
          new PaperPage(model, modelOptions.getModelName(), dataName, imageCount)
              .toHtml(publishedValues, imageResult));
      List<Map<String, Object>> panels =
          imageResult.panels().stream().map(PaperCommand::toJsonFields).toList();
      console.printResult(
          formatResult(publishedValues, imageResult),
          Map.of("page", outputFile.toString(), "printed", publishedValues, "figure5", panels));
    }
  }

  private static Map<String, Object> toJsonFields(Panel panel) {
    List<Double> timesteps = panel.schedule().levels().stream().map(Level::time).toList();
    return Map.of("name", panel.name(), "timesteps", timesteps, "error", panel.error());
  }

  private String formatResult(List<ReportedValue> publishedValues, ImageFigure.Result imageResult) {
    StringBuilder text = new StringBuilder(" paper Adastep\n");
    for (ReportedValue publishedValue : publishedValues) {
      text.append(
          String.format(
              Locale.ROOT,
              "%6.2f %7.3f  %s\n",
              publishedValue.paper(),
              publishedValue.ours(),
              publishedValue.what()));
    }
    text.append("\nFigure 5, error against ").append(imageResult.reference().name()).append('\n');
    for (Panel panel : imageResult.panels()) {
      String timesteps = Timesteps.formatList(panel.schedule().timesteps());
      text.append(
          String.format(Locale.ROOT, "%6.3f  %-20s%s\n", panel.error(), panel.name(), timesteps));
    }
    return text.append("\nWrote ").append(outputFile).toString();
  }
}
