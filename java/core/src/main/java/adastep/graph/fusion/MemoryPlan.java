package adastep.graph.fusion;

import adastep.graph.Node;
import adastep.graph.Tensor;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.ToLongFunction;

/** Assigns each tensor an offset in one arena. Tensors overlap only if their live ranges do not. */
public final class MemoryPlan {
  /** Satisfies the alignment of cache lines, AVX-512 and cuDNN. */
  public static final int ALIGNMENT = 256;

  private record LiveRange(Tensor tensor, int firstWrite, int lastRead, long byteCount) {
    boolean overlaps(LiveRange other) {
      return firstWrite <= other.lastRead && other.firstWrite <= lastRead;
    }
  }

  private final Map<Tensor, Long> offsets = new HashMap<>();
  private final Map<Tensor, Tensor> aliases;
  private long arenaBytes;

  /**
   * Assigns offsets to the tensors of {@code nodes}. A tensor that no node writes is live before
   * the first node.
   *
   * @param outputs the tensors that are live after the last node
   * @param branches ranges of nodes that may run at any time between their {@code forkIndex} and
   *     {@code endIndex}
   */
  public MemoryPlan(
      List<? extends Node> nodes,
      List<Tensor> outputs,
      List<Branch> branches,
      ToLongFunction<Tensor> tensorBytes) {
    this(nodes, outputs, branches, Map.of(), tensorBytes);
  }

  /**
   * Also gives each key of {@code aliases} the memory of its value, which may itself be a key. The
   * node that writes an alias must not change that memory.
   */
  public MemoryPlan(
      List<? extends Node> nodes,
      List<Tensor> outputs,
      List<Branch> branches,
      Map<Tensor, Tensor> aliases,
      ToLongFunction<Tensor> tensorBytes) {
    this.aliases = Map.copyOf(aliases);
    List<LiveRange> ranges = computeLiveRanges(nodes, outputs, branches, tensorBytes);
    // Allocating in order of decreasing size reduces fragmentation.
    ranges.sort(Comparator.comparingLong(LiveRange::byteCount).reversed());
    List<LiveRange> allocatedRanges = new ArrayList<>();
    for (LiveRange range : ranges) {
      long offset = 0;
      for (LiveRange other : allocatedRanges) {
        if (range.overlaps(other) && offset + range.byteCount > getOffset(other.tensor)) {
          offset = Math.max(offset, getOffset(other.tensor) + other.byteCount);
        }
      }
      offsets.put(range.tensor, offset);
      arenaBytes = Math.max(arenaBytes, offset + range.byteCount);
      allocatedRanges.add(range);
      allocatedRanges.sort(Comparator.comparingLong(other -> getOffset(other.tensor)));
    }
  }

  /** Returns the offset of {@code tensor} in the arena, in bytes. */
  public long getOffset(Tensor tensor) {
    return Objects.requireNonNull(offsets.get(resolveAlias(tensor)));
  }

  public long getArenaBytes() {
    return arenaBytes;
  }

  private Tensor resolveAlias(Tensor tensor) {
    Tensor base = aliases.get(tensor);
    return base == null ? tensor : resolveAlias(base);
  }

  private List<LiveRange> computeLiveRanges(
      List<? extends Node> nodes,
      List<Tensor> outputs,
      List<Branch> branches,
      ToLongFunction<Tensor> tensorBytes) {
    Map<Tensor, Integer> firstWrites = new LinkedHashMap<>();
    Map<Tensor, Integer> lastReads = new HashMap<>();
    for (int i = 0; i <= nodes.size(); i++) {
      for (Tensor input : i < nodes.size() ? nodes.get(i).inputs() : outputs) {
        firstWrites.putIfAbsent(resolveAlias(input), -1);
        lastReads.put(resolveAlias(input), i);
      }
      if (i < nodes.size() && !aliases.containsKey(nodes.get(i).output())) {
        firstWrites.put(nodes.get(i).output(), i);
        lastReads.put(nodes.get(i).output(), i);
      }
    }
    for (Branch branch : branches) {
      for (int i = branch.startIndex(); i < branch.endIndex(); i++) {
        firstWrites.computeIfPresent(nodes.get(i).output(), (_, _) -> branch.forkIndex());
      }
    }
    List<LiveRange> ranges = new ArrayList<>();
    firstWrites.forEach((tensor, firstWrite) -> {
      long byteCount = Math.ceilDiv(tensorBytes.applyAsLong(tensor), ALIGNMENT) * ALIGNMENT;
      ranges.add(
          new LiveRange(tensor, firstWrite, lastReads.getOrDefault(tensor, firstWrite), byteCount));
    });
    return ranges;
  }
}
