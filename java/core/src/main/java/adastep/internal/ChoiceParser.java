package adastep.internal;

import adastep.BadInputException;
import java.util.Arrays;
import java.util.stream.Collectors;

/** Parses an option value by comparing it with the {@code toString()} of each choice. */
public final class ChoiceParser {
  private ChoiceParser() {}

  /**
   * Returns the choice that matches {@code name}, ignoring case, or throws with the valid names.
   */
  public static <T> T parse(String parameterName, T[] choices, String name) {
    for (T choice : choices) {
      if (choice.toString().equalsIgnoreCase(name)) {
        return choice;
      }
    }
    String validNames =
        Arrays.stream(choices).map(String::valueOf).collect(Collectors.joining(", "));
    throw new BadInputException(
        "unknown " + parameterName + " '" + name + "': choose from " + validNames);
  }
}
