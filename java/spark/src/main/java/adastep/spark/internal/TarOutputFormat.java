package adastep.spark.internal;

import java.io.IOException;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.JobContext;
import org.apache.hadoop.mapreduce.RecordWriter;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/** Writes a task's (name, content) pairs as one tar archive. */
public final class TarOutputFormat extends FileOutputFormat<String, byte[]> {
  /** Accepts an existing output directory, which the caller has already validated. */
  @Override
  public void checkOutputSpecs(JobContext job) {}

  @Override
  public RecordWriter<String, byte[]> getRecordWriter(TaskAttemptContext task) throws IOException {
    Path file = getDefaultWorkFile(task, ".tar");
    TarArchiveOutputStream tar =
        new TarArchiveOutputStream(file.getFileSystem(task.getConfiguration()).create(file, false));
    return new RecordWriter<>() {
      @Override
      public void write(String name, byte[] content) throws IOException {
        TarArchiveEntry entry = new TarArchiveEntry(name);
        entry.setSize(content.length);
        // A constant timestamp makes the archive reproducible.
        entry.setModTime(0);
        tar.putArchiveEntry(entry);
        tar.write(content);
        tar.closeArchiveEntry();
      }

      @Override
      public void close(TaskAttemptContext context) throws IOException {
        tar.close();
      }
    };
  }
}
