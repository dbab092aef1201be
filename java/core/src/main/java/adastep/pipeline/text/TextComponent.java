package adastep.pipeline.text;

import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.MappedFile;
import adastep.checkpoint.format.TensorStore;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The files of one text encoder and its tokenizer.
 *
 * @param weightsOpener returns a new store on each call
 * @param tokenizerFiles opens a file of the tokenizer's directory by name, or returns null if it
 *     does not exist
 */
public record TextComponent(
    Config encoderConfig,
    Supplier<TensorStore> weightsOpener,
    Function<String, @Nullable MappedFile> tokenizerFiles) {}
