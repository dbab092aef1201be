package adastep.pipeline;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Network;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.format.CheckpointContents;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.model.FeatureExtractor;
import adastep.model.ModelSpec;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.nn.DenoiserConfig;
import adastep.nn.DenoiserGraph;
import adastep.nn.TextShape;
import adastep.nn.dit.DitConfig;
import adastep.nn.unet.UNetConfig;
import adastep.spi.DeviceNetwork;
import adastep.spi.NetworkLoader;
import java.util.Optional;
import java.util.function.LongFunction;
import java.util.function.LongToIntFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A diffusers U-Net or DiT on a device, without guidance. Immutable, so any number of threads can
 * share it.
 */
public final class Denoiser implements ScoreModel, AutoCloseable {
  private final String name;
  private final DenoiserConfig config;
  private final ModelSpec spec;
  private final @Nullable ConsistencyConfig consistencyConfig;
  private final Backend backend;
  private final DenoiserGraph graph;
  private final String fingerprint;
  private final Supplier<String> networkFingerprint;
  private final ConditioningSource conditioningSource;
  private final DeviceNetwork network;
  private final @Nullable LongFunction<Conditioning> conditioningFunction;

  private Denoiser(
      String name,
      DenoiserConfig config,
      ModelSpec spec,
      @Nullable ConsistencyConfig consistencyConfig,
      DenoiserGraph graph,
      TensorStore store,
      Backend backend) {
    this.name = name;
    this.config = config;
    this.spec = spec;
    this.consistencyConfig = consistencyConfig;
    this.backend = backend;
    this.graph = graph;
    fingerprint = store.computeFingerprint(config.describeSettings());
    networkFingerprint = store::getSignHash;
    network = NetworkLoader.of(backend).loadGraph(graph.denoiser());
    try {
      conditioningSource =
          new ConditioningSource(name, config, graph, backend, network.getLifetime());
    } catch (RuntimeException | Error e) {
      network.close();
      throw e;
    }
    // A back end may read the weights again, to pack them for another batch size.
    network.getLifetime().createChild("checkpoint", store::close);
    conditioningFunction = null;
  }

  private Denoiser(Denoiser source, LongFunction<Conditioning> conditioningFunction) {
    name = source.name;
    config = source.config;
    spec = source.spec;
    consistencyConfig = source.consistencyConfig;
    backend = source.backend;
    graph = source.graph;
    fingerprint = source.fingerprint;
    networkFingerprint = source.networkFingerprint;
    conditioningSource = source.conditioningSource;
    network = source.network;
    this.conditioningFunction = conditioningFunction;
  }

  /** Validates {@code json} as the config of the class that its {@code _class_name} names. */
  public static DenoiserConfig readConfig(Config json, boolean isLatent) {
    return DitConfig.matchesClassName(json)
        ? new DitConfig(json, isLatent)
        : new UNetConfig(json, isLatent);
  }

  /** Loads the network of {@code checkpoint}, with the default {@link TextShape}. */
  public static Denoiser load(Checkpoint checkpoint, Backend backend, Precision precision) {
    CheckpointContents contents = CheckpointContents.of(checkpoint);
    return load(
        checkpoint.getName(),
        readConfig(contents.networkConfig(), checkpoint.isLatent()),
        TextShape.DEFAULT,
        contents.schedulerConfig(),
        contents::openWeights,
        backend,
        precision);
  }

  /** Checks the configs and every tensor's name and shape, and then uploads the weights. */
  public static Denoiser load(
      String name,
      DenoiserConfig config,
      TextShape textShape,
      Config schedulerConfig,
      Supplier<TensorStore> weightsOpener,
      Backend backend,
      Precision precision) {
    ModelSpec spec = SchedulerConfig.readModelSpec(schedulerConfig, config);
    ConsistencyConfig consistencyConfig =
        spec.isConsistencyModel() ? ConsistencyConfig.fromConfig(schedulerConfig) : null;
    backend.requireNetworkSupport();
    TensorStore store = weightsOpener.get();
    try {
      DenoiserGraph graph = config.buildGraph(store, DataType.valueOf(precision.name()), textShape);
      store.requireAllTensorsUsed();
      return new Denoiser(name, config, spec, consistencyConfig, graph, store, backend);
    } catch (RuntimeException | Error e) {
      store.close();
      throw e;
    }
  }

  @Override
  public int getClassCount() {
    return config.getClassCount();
  }

  /** Returns a view that shares these weights, and maps each sample index to a label. */
  @Override
  public ScoreModel withLabels(LongToIntFunction labelFunction) {
    if (getClassCount() == 0) {
      throw new BadInputException(name + " is not class-conditional, so it takes no label");
    }
    return withConditioning(
        sampleIndex -> Conditioning.ofLabel(checkLabel(labelFunction.applyAsInt(sampleIndex))));
  }

  /**
   * Returns a view that shares these weights. It calls {@code function} with each sample's index
   * for every prediction or replay, so the result may change between requests.
   */
  public Denoiser withConditioning(LongFunction<Conditioning> function) {
    return new Denoiser(this, function);
  }

  /** Returns a predictor for {@link DenoiserPredictor#predictSamples}, which the caller closes. */
  public DenoiserPredictor createRawPredictor(int maxBatchSize) {
    return new DenoiserPredictor(
        backend, network, conditioningSource, _ -> Conditioning.NONE, maxBatchSize);
  }

  /** Returns the operations and their weights on the device, without the conditioning layers. */
  public Network getNetwork() {
    return network;
  }

  @Override
  public ModelSpec spec() {
    return spec;
  }

  @Override
  public Backend backend() {
    return backend;
  }

  @Override
  public String fingerprint() {
    return fingerprint;
  }

  @Override
  public String getNetworkFingerprint() {
    return networkFingerprint.get();
  }

  @Override
  public int suggestBatchSize() {
    return network.suggestBatchSize();
  }

  @Override
  public Predictor createPredictor(int batchSize) {
    Predictor predictor = createPredictor(network, batchSize);
    return consistencyConfig == null
        ? predictor
        : new ConsistencyPredictor(
            backend, consistencyConfig, predictor, (long) batchSize * spec.shape().elements());
  }

  @Override
  public Optional<FeatureExtractor> createFeatureExtractor(int maxBatchSize) {
    // A consistency model scales the network's input and timestep.
    if (consistencyConfig != null) {
      return Optional.empty();
    }
    return Optional.of(
        new DenoiserFeatures(
            backend,
            graph,
            spec,
            featureNetwork -> createPredictor(featureNetwork, maxBatchSize),
            maxBatchSize,
            network.getLifetime()));
  }

  /** Frees the weights, and closes the predictors of this model and of its views. */
  @Override
  public void close() {
    network.close();
  }

  private Predictor createPredictor(DeviceNetwork target, int batchSize) {
    LongFunction<Conditioning> function = conditioningFunction;
    if (function == null) {
      if (getClassCount() > 0) {
        throw new BadInputException(
            "%s is class-conditional, so it requires a label from 0 to %d"
                .formatted(name, getClassCount() - 1));
      }
      if (config.getContextWidth() > 0) {
        throw new BadInputException(name + " is text-conditional, so it requires a prompt");
      }
      function = _ -> Conditioning.NONE;
    }
    return new DenoiserPredictor(backend, target, conditioningSource, function, batchSize);
  }

  private int checkLabel(int label) {
    int classCount = getClassCount();
    if (label < 0 || label >= classCount) {
      throw new BadInputException(
          "label must be in [0, %d] for %s; got %d".formatted(classCount - 1, name, label));
    }
    return label;
  }
}
