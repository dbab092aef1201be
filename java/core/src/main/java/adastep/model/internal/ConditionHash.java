package adastep.model.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.model.Condition;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.IdentityHashMap;
import java.util.List;

/** Hashes conditions for job manifests and cache keys, so the encoding must not change. */
public final class ConditionHash {
  private static final int HASH_BYTES = 12;

  /** Conditions often share one image, which is hashed once. */
  private final IdentityHashMap<float[], String> arrayHashes = new IdentityHashMap<>();

  private final MessageDigest digest = createDigest();

  private ConditionHash() {}

  public static String computeHash(List<Condition> conditions) {
    ConditionHash hash = new ConditionHash();
    conditions.forEach(hash::addCondition);
    return formatHash(hash.digest.digest());
  }

  /** Returns the hash of each condition alone. */
  public static List<String> computeIndividualHashes(List<Condition> conditions) {
    ConditionHash hash = new ConditionHash();
    List<String> hashes = new ArrayList<>();
    for (Condition condition : conditions) {
      hash.addCondition(condition);
      hashes.add(formatHash(hash.digest.digest()));
    }
    return hashes;
  }

  private void addCondition(Condition condition) {
    addField("condition", "");
    condition.getPrompt().ifPresent(prompt -> addField("prompt", prompt));
    condition.getNegativePrompt().ifPresent(prompt -> addField("negative prompt", prompt));
    condition.getLabel().ifPresent(label -> addField("label", label));
    condition.getNegativeLabel().ifPresent(label -> addField("negative label", label));
    condition.getGuidance().ifPresent(guidance -> addField("guidance", guidance));
    addField("observation", hashArray(condition.getObservation()));
    if (condition.hasImage()) {
      addPixels("image", Pixels.getImage(condition));
    }
    if (condition.hasMask()) {
      addPixels("mask", Pixels.getMask(condition));
    }
  }

  private void addPixels(String name, Pixels pixels) {
    addField(name, pixels.shape() + " " + hashArray(pixels.values()));
  }

  private void addField(String name, Object value) {
    String text = value.toString();
    digest.update((name + " " + text.length() + " " + text).getBytes(UTF_8));
  }

  private String hashArray(float[] values) {
    return arrayHashes.computeIfAbsent(
        values,
        _ -> {
          ByteBuffer bytes = ByteBuffer.allocate(values.length * Float.BYTES);
          bytes.asFloatBuffer().put(values);
          return formatHash(createDigest().digest(bytes.array()));
        });
  }

  private static String formatHash(byte[] hash) {
    return HexFormat.of().formatHex(hash, 0, HASH_BYTES);
  }

  private static MessageDigest createDigest() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK provides SHA-256", e);
    }
  }
}
