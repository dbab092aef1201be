package adastep.checkpoint.format;

import adastep.BadInputException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Parses the subset of Python's pickle format that a saved state dict uses. No global is resolved
 * or called: a call becomes a {@link Call} record. Containers may be cyclic, so they are never
 * hashed, compared or printed.
 */
final class Unpickler {
  /** The pickle size limit. A state dict requires about 200 bytes per tensor. */
  private static final int MAX_BYTES = 1 << 20;

  /** The state of NumPy's random generator is a string of up to 5 KB. */
  private static final int MAX_STRING_BYTES = 1 << 13;

  private static final int MAX_NESTING_DEPTH = 32;
  private static final String ORDERED_DICT = "collections.OrderedDict";

  /** The placeholder for values that no tensor uses: None, booleans, floats and long integers. */
  private static final Object IGNORED_VALUE = new Object();

  record Global(String name) {}

  record Call(String functionName, Sequence arguments) {}

  /** A reference to data outside the pickle. */
  record PersistentReference(Sequence id) {}

  /** A tuple or a list. */
  record Sequence(List<Object> items) {}

  record Dictionary(Map<String, Object> entries) {}

  private final MappedFile file;
  private final Set<String> allowedGlobals;
  private final ByteBuffer in;
  private final List<Object> stack = new ArrayList<>();
  private final Deque<Integer> marks = new ArrayDeque<>();
  private final List<PersistentReference> references = new ArrayList<>();
  private final Map<Integer, Object> memo = new HashMap<>();

  /**
   * Reads from the start of {@code file}. Rejects every global except {@code allowedGlobals} and
   * OrderedDict.
   */
  Unpickler(MappedFile file, Set<String> allowedGlobals) {
    this.file = file;
    this.allowedGlobals = allowedGlobals;
    this.in = file.readRange(0, (int) Math.min(file.size, MAX_BYTES));
  }

  /** Returns the offset of the end of the last pickle read. */
  int getPosition() {
    return in.position();
  }

  /** Returns the persistent references read so far. */
  List<PersistentReference> getReferences() {
    return references;
  }

  /** Reads the next pickle. */
  Object readPickle() {
    memo.clear();
    try {
      for (int opcode = readUnsignedByte(); opcode != '.'; opcode = readUnsignedByte()) {
        executeOpcode(opcode);
      }
    } catch (BufferUnderflowException e) {
      throw file.createException(
          file.size > MAX_BYTES
              ? "the pickle exceeds the limit of 1 MiB, excluding tensor data"
              : "the pickle is truncated");
    }
    return popValue();
  }

  /**
   * Casts {@code value} to {@code type}. Any other type means that the pickle is not a state dict.
   */
  <T> T requireType(Class<T> type, @Nullable Object value) {
    if (value == null || !type.isInstance(value)) {
      throw createFormatException();
    }
    return type.cast(value);
  }

  private BadInputException createFormatException() {
    return file.createException("the pickle is corrupt or is not a state dict");
  }

  // The comments give each opcode's name in Python's pickletools.
  private void executeOpcode(int opcode) {
    switch (opcode) {
      case 0x80 -> in.get(); // PROTO
      case 0x95 -> in.getLong(); // FRAME
      case '(' -> pushMark(); // MARK
      case 'N', 0x88, 0x89 -> stack.add(IGNORED_VALUE); // NONE, NEWTRUE, NEWFALSE
      case 'G' -> skipValue(Double.BYTES); // BINFLOAT
      case 0x8a -> skipValue(readUnsignedByte()); // LONG1
      case 'K' -> stack.add(readUnsignedByte()); // BININT1
      case 'M' -> stack.add(Short.toUnsignedInt(in.getShort())); // BININT2
      case 'J' -> stack.add(in.getInt()); // BININT
      case 0x8c -> stack.add(readString(readUnsignedByte())); // SHORT_BINUNICODE
      case 'X' -> stack.add(readString(in.getInt())); // BINUNICODE
      case ')', ']' -> stack.add(new Sequence(new ArrayList<>())); // EMPTY_TUPLE, EMPTY_LIST
      case 0x85, 0x86, 0x87 ->
          stack.add(new Sequence(popValues(opcode - 0x84))); // TUPLE1 to TUPLE3
      case 't' -> stack.add(new Sequence(popToMark())); // TUPLE
      case 'a' -> appendItems(popValues(1)); // APPEND
      case 'e' -> appendItems(popToMark()); // APPENDS
      case '}' -> stack.add(new Dictionary(new HashMap<>())); // EMPTY_DICT
      case 's' -> setItems(popValues(2)); // SETITEM
      case 'u' -> setItems(popToMark()); // SETITEMS
      case 'q' -> memo.put(readUnsignedByte(), peekValue()); // BINPUT
      case 'r' -> memo.put(in.getInt(), peekValue()); // LONG_BINPUT
      case 0x94 -> memo.put(memo.size(), peekValue()); // MEMOIZE
      case 'h' -> stack.add(requireType(Object.class, memo.get(readUnsignedByte()))); // BINGET
      case 'j' -> stack.add(requireType(Object.class, memo.get(in.getInt()))); // LONG_BINGET
      case 'c' -> pushGlobal(List.of(readLine(), readLine())); // GLOBAL
      case 0x93 -> pushGlobal(popValues(2)); // STACK_GLOBAL
      case 'R', 0x81 -> pushCall(popValues(2)); // REDUCE, NEWOBJ
      case 'b' -> popValue(); // BUILD, which sets a state dict's module version metadata
      case 'Q' -> addReference(); // BINPERSID
      default ->
          throw file.createException(
              "the pickle has unsupported opcode 0x%02x at offset %d"
                  .formatted(opcode, in.position() - 1));
    }
  }

  private void addReference() {
    references.add(new PersistentReference(requireType(Sequence.class, popValue())));
    stack.add(references.getLast());
  }

  private void pushGlobal(List<Object> operands) {
    String name =
        requireType(String.class, operands.get(0))
            + "."
            + requireType(String.class, operands.get(1));
    if (!name.equals(ORDERED_DICT) && !allowedGlobals.contains(name)) {
      throw file.createException(
          "the pickle references %s, but only a state dict of float32, float16 or bfloat16 tensors is supported"
              .formatted(Config.quoteString(name)));
    }
    stack.add(new Global(name));
  }

  private void pushCall(List<Object> operands) {
    String functionName = requireType(Global.class, operands.get(0)).name();
    Sequence arguments = requireType(Sequence.class, operands.get(1));
    boolean isDictionary = functionName.equals(ORDERED_DICT) && arguments.items().isEmpty();
    stack.add(isDictionary ? new Dictionary(new HashMap<>()) : new Call(functionName, arguments));
  }

  private void appendItems(List<Object> items) {
    requireType(Sequence.class, peekValue()).items().addAll(items);
  }

  private void setItems(List<Object> keysAndValues) {
    if (keysAndValues.size() % 2 != 0) {
      throw createFormatException();
    }
    if (peekValue() instanceof Call) {
      return; // A subclass of dict, such as a Counter of milestones, contains no weights.
    }
    Dictionary dictionary = requireType(Dictionary.class, peekValue());
    for (int i = 0; i < keysAndValues.size(); i += 2) {
      // An optimizer's state is keyed by parameter index.
      if (!(keysAndValues.get(i) instanceof Integer)) {
        dictionary
            .entries()
            .put(requireType(String.class, keysAndValues.get(i)), keysAndValues.get(i + 1));
      }
    }
  }

  private void pushMark() {
    if (marks.size() == MAX_NESTING_DEPTH) {
      throw file.createException(
          "the pickle's nesting exceeds the limit of " + MAX_NESTING_DEPTH + " levels");
    }
    marks.push(stack.size());
  }

  private Object peekValue() {
    if (stack.isEmpty()) {
      throw createFormatException();
    }
    return stack.getLast();
  }

  private Object popValue() {
    return popValues(1).getFirst();
  }

  private List<Object> popValues(int valueCount) {
    if (valueCount < 0 || valueCount > stack.size()) {
      throw createFormatException();
    }
    List<Object> tail = stack.subList(stack.size() - valueCount, stack.size());
    List<Object> poppedValues = new ArrayList<>(tail);
    tail.clear();
    return poppedValues;
  }

  private List<Object> popToMark() {
    return popValues(stack.size() - requireType(Integer.class, marks.poll()));
  }

  private void skipValue(int byteCount) {
    in.get(new byte[byteCount]);
    stack.add(IGNORED_VALUE);
  }

  private String readLine() {
    int startOffset = in.position();
    int length = 0;
    while (in.get() != '\n') {
      length++;
    }
    in.position(startOffset);
    String line = readString(length);
    in.get();
    return line;
  }

  private String readString(int length) {
    if (length < 0 || length > MAX_STRING_BYTES) {
      throw file.createException(
          "a pickle string must have at most "
              + MAX_STRING_BYTES
              + " bytes; got "
              + Integer.toUnsignedString(length));
    }
    byte[] bytes = new byte[length];
    in.get(bytes);
    return new String(bytes, StandardCharsets.UTF_8);
  }

  private int readUnsignedByte() {
    return Byte.toUnsignedInt(in.get());
  }
}
