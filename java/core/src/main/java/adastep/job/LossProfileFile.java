package adastep.job;

import adastep.BadInputException;
import adastep.io.AtomicFile;
import adastep.io.CsvTable;
import adastep.io.CsvTable.Column;
import adastep.model.NoiseScale;
import adastep.schedule.LossProfile;
import java.nio.file.Path;
import java.util.Arrays;

/** Reads and writes a loss profile as CSV with the columns {@code timestep} and {@code loss}. */
public final class LossProfileFile {
  private static final Column LOSS_COLUMN = new Column("loss", "(dae)?loss(es)?");

  private LossProfileFile() {}

  /** Reads a file saved by {@link #write} or by a spreadsheet application. */
  public static LossProfile read(Path file) {
    CsvTable table = CsvTable.read(file, TimestepParser.TIMESTEP_COLUMN, LOSS_COLUMN);
    for (CsvTable.Row row : table.getRows()) {
      if (row.cells().size() != 2) {
        throw table.createException(
            row, "a loss profile requires columns with the headers timestep and loss");
      }
    }
    double[][] rows = table.parseNumbers();
    try {
      return LossProfile.of(
          Arrays.stream(rows).mapToDouble(row -> row[0]).toArray(),
          Arrays.stream(rows).mapToDouble(row -> row[1]).toArray());
    } catch (BadInputException e) {
      throw new BadInputException(file + ": " + e.getMessage(), e);
    }
  }

  /** Writes rows in ascending timestep order, with values that round-trip exactly. */
  public static void write(Path file, LossProfile profile) {
    double[] timesteps = profile.getTimesteps();
    double[] losses = profile.getLosses();
    StringBuilder text = new StringBuilder("timestep,loss\n");
    for (int i = 0; i < timesteps.length; i++) {
      text.append(NoiseScale.formatNumber(timesteps[i])).append(',');
      text.append(NoiseScale.formatNumber(losses[i])).append('\n');
    }
    AtomicFile.write(file, text.toString());
  }
}
