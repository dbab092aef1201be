package adastep.spi;

import adastep.BadInputException;
import adastep.backend.Buffer;
import adastep.graph.Graph;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The float32 buffers of a graph's inputs and outputs. Bindings are mutable, so that running a
 * program does not allocate.
 */
public final class Bindings {
  private final List<String> inputNames;
  private final List<String> outputNames;
  private final @Nullable Buffer[] inputs;
  private final @Nullable Buffer[] outputs;
  private final boolean[] sharedInputFlags;

  Bindings(Graph graph) {
    inputNames = List.copyOf(graph.getInputs().keySet());
    outputNames = List.copyOf(graph.getOutputs().keySet());
    inputs = new Buffer[inputNames.size()];
    outputs = new Buffer[outputNames.size()];
    sharedInputFlags = new boolean[inputs.length];
  }

  /**
   * Binds {@code buffer} to the input {@code name}. It contains one tensor for the entire batch if
   * {@code shared} is true, and otherwise one per sample.
   */
  public Bindings bindInput(String name, Buffer buffer, boolean shared) {
    int index = findIndex(inputNames, name);
    inputs[index] = buffer;
    sharedInputFlags[index] = shared;
    return this;
  }

  public Bindings bindOutput(String name, Buffer buffer) {
    outputs[findIndex(outputNames, name)] = buffer;
    return this;
  }

  public Buffer getInput(int index) {
    return requireBound(inputs[index], inputNames.get(index));
  }

  public boolean isShared(int inputIndex) {
    return sharedInputFlags[inputIndex];
  }

  public Buffer getOutput(int index) {
    return requireBound(outputs[index], outputNames.get(index));
  }

  private static Buffer requireBound(@Nullable Buffer buffer, String name) {
    if (buffer == null) {
      throw new BadInputException("no buffer is bound to " + name);
    }
    return buffer;
  }

  private static int findIndex(List<String> names, String name) {
    int index = names.indexOf(name);
    if (index < 0) {
      throw new BadInputException("name must be one of " + names + "; got " + name);
    }
    return index;
  }
}
