package adastep.io;

import adastep.BadInputException;
import java.io.EOFException;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.FileSystemException;
import java.nio.file.FileSystemLoopException;
import java.nio.file.InvalidPathException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Objects;

/** Converts I/O failures to exceptions that name the file and the cause. */
public final class FileErrors {
  private FileErrors() {}

  public static BadInputException wrapReadFailure(Object file, Exception failure) {
    return new BadInputException("cannot read " + file + ": " + describeFailure(failure), failure);
  }

  public static BadInputException wrapWriteFailure(Object file, Exception failure) {
    return new BadInputException("cannot write " + file + ": " + describeFailure(failure), failure);
  }

  /** Parses a user-supplied path, which may not be encodable in the current locale. */
  public static Path parsePath(String name) {
    try {
      return Path.of(name);
    } catch (InvalidPathException e) {
      throw new BadInputException("'" + name + "' is not a valid path: " + e.getReason(), e);
    }
  }

  // For these exception types, the JDK's message is only the path.
  private static String describeFailure(Throwable failure) {
    if (failure instanceof EOFException || failure.getCause() instanceof EOFException) {
      return "the file is truncated";
    }
    String reason =
        switch (failure) {
          case NoSuchFileException _ -> "no such file or directory";
          case AccessDeniedException _ -> "permission denied";
          case FileAlreadyExistsException _ -> "a file with that name already exists";
          case FileSystemLoopException _ -> "symbolic links form a loop";
          case FileSystemException fileSystemFailure -> fileSystemFailure.getReason();
          default -> failure.getMessage();
        };
    return Objects.requireNonNullElse(reason, "the file is corrupt");
  }
}
