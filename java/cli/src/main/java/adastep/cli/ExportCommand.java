package adastep.cli;

import adastep.BadInputException;
import adastep.export.ExportFormat;
import adastep.export.ExportResult;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import java.nio.file.Path;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    description =
        "Exports a schedule for diffusers, ComfyUI or any Python model, or as sigmas or CSV.")
final class ExportCommand implements Runnable {
  @Parameters(paramLabel = "schedule.json", description = "A schedule file from `adastep tune`.")
  private Path scheduleFile = Path.of("");

  @Option(
      names = "--to",
      required = true,
      paramLabel = "TARGET",
      description =
          "diffusers (a script), comfyui (a sampler node), python (a stepper for any model), sigmas (for k-diffusion and stable-diffusion.cpp) or csv.")
  private String formatName = "";

  @Mixin private final TextOutput output = new TextOutput();

  @Override
  public void run() {
    ExportFormat format = ExportFormat.parse(formatName);
    ExportResult result = exportSchedule(ScheduleFile.read(scheduleFile), format);
    output.writeText(result.chunks());
    output.printMessages(result.remarks());
  }

  private ExportResult exportSchedule(Schedule schedule, ExportFormat format) {
    try {
      return format.exportSchedule(schedule);
    } catch (BadInputException e) {
      throw new BadInputException("cannot export " + scheduleFile + ": " + e.getMessage(), e);
    }
  }
}
