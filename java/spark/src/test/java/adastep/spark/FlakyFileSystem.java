package adastep.spark;

import java.io.IOException;
import java.io.OutputStream;
import java.net.URI;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.commons.io.output.ProxyOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * The local file system under the scheme {@code flaky:}. Writes to the second shard fail after
 * partial output.
 */
public final class FlakyFileSystem extends RawLocalFileSystem {
  static final AtomicInteger REMAINING_FAILURES = new AtomicInteger();

  @Override
  public URI getUri() {
    return URI.create("flaky:///");
  }

  @Override
  public String getScheme() {
    return "flaky";
  }

  @Override
  protected OutputStream createOutputStreamWithMode(Path file, boolean append, FsPermission mode)
      throws IOException {
    OutputStream delegate = super.createOutputStreamWithMode(file, append, mode);
    return new ProxyOutputStream(delegate) {
      @Override
      public void write(byte[] bytes, int offset, int length) throws IOException {
        if (file.getName().matches("part-(r-)?00001.*")
            && REMAINING_FAILURES.getAndUpdate(remainingCount -> Math.max(0, remainingCount - 1))
                > 0) {
          delegate.write(bytes, offset, length / 2);
          delegate.flush();
          throw new IOException("injected write failure");
        }
        delegate.write(bytes, offset, length);
      }
    };
  }
}
