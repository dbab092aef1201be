package adastep.graph.fusion;

import adastep.graph.Dataflow;
import adastep.graph.Op;
import adastep.graph.Tensor;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Fuses layout changes, casts and scalar arithmetic into the copies at a graph's boundary. */
final class TransferFusion {
  private static final List<Integer> TO_CHANNELS_LAST = List.of(1, 2, 0);
  private static final List<Integer> TO_PLANAR = List.of(2, 0, 1);

  private final Dataflow<Op> dataflow;
  private final List<Tensor> graphInputs;

  TransferFusion(Dataflow<Op> dataflow, List<Tensor> graphInputs) {
    this.dataflow = dataflow;
    this.graphInputs = graphInputs;
  }

  /**
   * Returns the import that computes {@code tensor} from only a graph input, or null if there is
   * none.
   */
  @Nullable Transfer findImport(Tensor tensor) {
    boolean isPlanar = false;
    float scale = 1;
    float shift = 0;
    Tensor source = tensor;
    for (Op op = dataflow.findWriter(source); op != null; op = dataflow.findWriter(source)) {
      if (op instanceof Op.Permute permute
          && !isPlanar
          && permute.axes().equals(TO_CHANNELS_LAST)) {
        isPlanar = true;
      } else if (op instanceof Op.Binary binary
          && binary.left().hasShapeOf(source)
          && dataflow.findWriter(binary.right()) instanceof Op.Constant constant
          && constant.values().getSize() == 1) {
        if (binary.operator() == Op.Operator.ADD) {
          shift += scale * constant.values().readValues()[0];
        } else {
          scale *= constant.values().readValues()[0];
        }
      } else if (!(op instanceof Op.Cast)) {
        return null;
      }
      source = op.inputs().getFirst();
    }
    return new Transfer(graphInputs.indexOf(source), isPlanar, scale, shift, tensor);
  }

  Transfer createExport(int bindingIndex, Tensor output) {
    boolean isPlanar = false;
    Tensor source = output;
    for (Op op = dataflow.findWriter(source); op != null; op = dataflow.findWriter(source)) {
      if (op instanceof Op.Permute permute && !isPlanar && permute.axes().equals(TO_PLANAR)) {
        isPlanar = true;
      } else if (!(op instanceof Op.Cast)) {
        break;
      }
      source = op.inputs().getFirst();
    }
    return new Transfer(bindingIndex, isPlanar, 1, 0, source);
  }
}
