package adastep.graph;

import java.util.List;

/**
 * A graph node that reads its {@code inputs} and writes its {@code output}, which never aliases an
 * input.
 */
public interface Node {
  List<Tensor> inputs();

  Tensor output();
}
