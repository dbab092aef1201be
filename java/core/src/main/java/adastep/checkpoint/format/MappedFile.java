package adastep.checkpoint.format;

import adastep.BadInputException;
import adastep.io.FileErrors;
import java.io.EOFException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.ClosedByInterruptException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.FileChannel;
import java.nio.channels.FileChannel.MapMode;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.concurrent.CancellationException;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A read-only file that any thread can read at any offset. {@code name} identifies it in messages.
 */
public abstract class MappedFile implements AutoCloseable {
  private static final String LFS_POINTER_PREFIX = "version https://git-lfs";

  final String name;
  final long size;

  MappedFile(String name, long size) {
    this.name = name;
    this.size = size;
  }

  public String getName() {
    return name;
  }

  /** Returns the size in bytes. */
  public long getSize() {
    return size;
  }

  public static MappedFile of(String name, byte[] bytes) {
    return new MappedFile(name, bytes.length) {
      @Override
      void accessRange(long offset, int length, Consumer<ByteBuffer> reader) {
        reader.accept(ByteBuffer.wrap(bytes).slice((int) offset, length));
      }
    };
  }

  /** Maps {@code path} into memory until {@link #close}. */
  public static MappedFile open(Path path) {
    try {
      return SegmentFile.mapFile(path);
    } catch (ClosedByInterruptException _) {
      throw new CancellationException("interrupted while opening " + path);
    } catch (FileNotFoundException e) {
      // The message contains the path.
      throw new BadInputException("cannot read " + e.getMessage(), e);
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(path, e);
    }
  }

  abstract void accessRange(long offset, int length, Consumer<ByteBuffer> reader)
      throws IOException;

  /**
   * Passes a little-endian view of {@code length} bytes at {@code offset} to {@code reader}, which
   * may only copy from it during the call. Other access, such as a CRC intrinsic, can crash the JVM
   * if the file is truncated.
   */
  final void readRange(long offset, int length, Consumer<ByteBuffer> reader) {
    checkRange(offset, length);
    try {
      accessRange(offset, length, view -> reader.accept(view.order(ByteOrder.LITTLE_ENDIAN)));
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(name, e);
    }
  }

  /** Returns a little-endian copy of {@code length} bytes at {@code offset}. */
  final ByteBuffer readRange(long offset, int length) {
    checkRange(offset, length);
    byte[] bytes = new byte[length];
    readRange(offset, length, view -> view.get(bytes));
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  /**
   * Passes the content to {@code action} in order, in new arrays of at most {@code chunkBytes}
   * bytes.
   */
  public final void forEachChunk(int chunkBytes, Consumer<byte[]> action) {
    for (long offset = 0; offset < size; offset += chunkBytes) {
      action.accept(readRange(offset, (int) Math.min(chunkBytes, size - offset)).array());
    }
  }

  /**
   * Returns a view of {@code byteCount} bytes at {@code startOffset}, valid until this file is
   * closed.
   */
  final MappedFile slice(long startOffset, long byteCount) {
    checkRange(startOffset, byteCount);
    MappedFile parent = this;
    return new MappedFile(name, byteCount) {
      @Override
      void accessRange(long offset, int length, Consumer<ByteBuffer> reader) throws IOException {
        parent.accessRange(startOffset + offset, length, reader);
      }
    };
  }

  final void checkRange(long offset, long length) {
    if (offset < 0 || length < 0 || length > size - offset) {
      throw createException(
          "truncated: the size is %d bytes, but %d bytes are required at offset %d"
              .formatted(size, length, offset));
    }
  }

  final boolean startsWith(String prefix) {
    return size >= prefix.length()
        && new String(readRange(0, prefix.length()).array(), StandardCharsets.ISO_8859_1)
            .equals(prefix);
  }

  /** Throws if the file is empty (a failed download) or a Git LFS pointer (a clone without LFS). */
  public final void requireContent() {
    if (size == 0) {
      throw createException("the file is empty");
    }
    if (startsWith(LFS_POINTER_PREFIX)) {
      throw createException("a Git LFS pointer, not the file itself: run 'git lfs pull'");
    }
  }

  final BadInputException createException(String reason) {
    return new BadInputException(name + ": " + reason);
  }

  @Override
  public void close() {}

  private static final class SegmentFile extends MappedFile {
    /** A larger file is read through a channel, since mapped pages would stay resident. */
    private static final long MAX_RESIDENT_BYTES = 64 << 20;

    private static final int READ_BUFFER_BYTES = 256 << 10;
    private static final ThreadLocal<ByteBuffer> READ_BUFFERS =
        ThreadLocal.withInitial(() -> ByteBuffer.allocateDirect(READ_BUFFER_BYTES));

    /** Separate from {@code file}, because an interrupt closes it. Reads then use the mapping. */
    private final @Nullable FileChannel channel;

    private final RandomAccessFile file;
    private final Arena arena;
    private final MemorySegment segment;

    @SuppressWarnings("MustBeClosedChecker") // close() closes the arena.
    private SegmentFile(Path path, RandomAccessFile file) throws IOException {
      super(path.toString(), file.length());
      this.file = file;
      this.arena = Arena.ofShared();
      this.segment = file.getChannel().map(MapMode.READ_ONLY, 0, size, arena);
      this.channel = size > MAX_RESIDENT_BYTES ? FileChannel.open(path) : null;
    }

    static SegmentFile mapFile(Path path) throws IOException {
      RandomAccessFile file = new RandomAccessFile(path.toFile(), "r");
      try {
        return new SegmentFile(path, file);
      } catch (IOException e) {
        file.close();
        throw e;
      }
    }

    @Override
    void accessRange(long offset, int length, Consumer<ByteBuffer> reader) throws IOException {
      ByteBuffer copy = readChannel(offset, length);
      if (copy != null) {
        reader.accept(copy);
        return;
      }
      try {
        reader.accept(segment.asSlice(offset, length).asByteBuffer());
        // After truncation, the rest of the last page reads as zeros and later pages raise SIGBUS.
        // The JVM reports SIGBUS as an asynchronous InternalError, at the latest when this native
        // call returns.
        if (file.length() < offset + length) {
          throw new EOFException();
        }
      } catch (InternalError e) {
        throw new IOException("the file was truncated or became unreadable while it was open", e);
      }
    }

    /** Returns the range in this thread's buffer, or null if the mapping must serve it. */
    private @Nullable ByteBuffer readChannel(long offset, int length) throws IOException {
      if (channel == null || length > READ_BUFFER_BYTES || !channel.isOpen()) {
        return null;
      }
      ByteBuffer buffer = READ_BUFFERS.get().clear().limit(length);
      try {
        while (buffer.hasRemaining()) {
          if (channel.read(buffer, offset + buffer.position()) < 0) {
            throw new EOFException();
          }
        }
      } catch (ClosedChannelException _) {
        return null;
      }
      return buffer.flip();
    }

    @Override
    public synchronized void close() {
      if (arena.scope().isAlive()) {
        arena.close();
        try (file) {
          if (channel != null) {
            channel.close();
          }
        } catch (IOException e) {
          throw new UncheckedIOException(e);
        }
      }
    }
  }
}
