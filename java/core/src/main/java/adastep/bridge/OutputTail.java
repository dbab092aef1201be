package adastep.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** A ring buffer of a process's most recent output. */
final class OutputTail extends OutputStream {
  private static final int MAX_LINES = 30;

  private final byte[] ringBuffer = new byte[4096];
  private long writtenByteCount;

  @Override
  public synchronized void write(int value) {
    ringBuffer[(int) (writtenByteCount++ % ringBuffer.length)] = (byte) value;
  }

  @Override
  public synchronized void write(byte[] bytes, int offset, int length) {
    for (int i = Math.max(0, length - ringBuffer.length); i < length; i++) {
      write(bytes[offset + i]);
    }
  }

  void drainStream(InputStream in) {
    try {
      in.transferTo(this);
    } catch (IOException _) {
      // The stream was closed. The output read so far is retained.
    }
  }

  /** Formats the last {@code MAX_LINES} lines as the suffix of an error message. */
  synchronized String formatLastLines() {
    byte[] bytes = new byte[(int) Math.min(writtenByteCount, ringBuffer.length)];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = ringBuffer[(int) ((writtenByteCount - bytes.length + i) % ringBuffer.length)];
    }
    List<String> lines =
        new String(bytes, StandardCharsets.UTF_8)
            .lines()
            .map(line -> line.replaceAll("\\e\\[[0-9;]*\\p{Alpha}|[\\p{Cntrl}&&[^\\t]]", ""))
            .filter(line -> !line.isBlank())
            .toList();
    List<String> lastLines = lines.subList(Math.max(0, lines.size() - MAX_LINES), lines.size());
    return lastLines.isEmpty()
        ? "The process produced no output"
        : "Last output:\n  | " + String.join("\n  | ", lastLines);
  }
}
