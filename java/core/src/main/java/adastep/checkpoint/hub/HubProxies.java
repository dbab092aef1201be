package adastep.checkpoint.hub;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.BadInputException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ProxySelector;
import java.net.SocketAddress;
import java.net.URI;
import java.net.URISyntaxException;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/**
 * Selects the proxy for a URI. The JVM's default selector takes precedence over {@code
 * HTTPS_PROXY}, {@code HTTP_PROXY}, {@code ALL_PROXY} and {@code NO_PROXY}.
 */
final class HubProxies extends ProxySelector {
  private static final List<Proxy> DIRECT_CONNECTION = List.of(Proxy.NO_PROXY);
  private static final int DEFAULT_PORT = 80;

  private final Map<String, String> environment;

  HubProxies(Map<String, String> environment) {
    this.environment = environment;
  }

  @Override
  public List<Proxy> select(URI targetUri) {
    return findProxy(targetUri)
        .map(proxy -> List.of(toProxy(proxy)))
        .orElseGet(() -> selectJvmProxies(targetUri));
  }

  @Override
  public void connectFailed(URI targetUri, SocketAddress proxy, IOException failure) {
    // There is no other proxy to try, and the request reports the failure.
  }

  /** Returns the {@code Proxy-Authorization} value for the user and password in the proxy's URL. */
  Optional<String> findAuthorization(URI targetUri) {
    return findProxy(targetUri)
        .map(URI::getUserInfo)
        .map(userInfo -> "Basic " + Base64.getEncoder().encodeToString(userInfo.getBytes(UTF_8)));
  }

  private Optional<URI> findProxy(URI targetUri) {
    if (!selectJvmProxies(targetUri).equals(DIRECT_CONNECTION) || isExcluded(targetUri)) {
      return Optional.empty();
    }
    String variableName = targetUri.getScheme() + "_proxy";
    return parseProxy(getVariable(variableName).isEmpty() ? "all_proxy" : variableName);
  }

  /** An entry of {@code NO_PROXY} matches a host and its subdomains, with or without the port. */
  private boolean isExcluded(URI targetUri) {
    String host = "." + targetUri.getHost().toLowerCase(Locale.ROOT);
    String hostAndPort = host + ":" + targetUri.getPort();
    return Arrays.stream(getVariable("no_proxy").toLowerCase(Locale.ROOT).split(","))
        .map(entry -> "." + entry.strip().replaceFirst("^\\*?\\.", ""))
        .anyMatch(
            suffix -> suffix.equals(".*") || host.endsWith(suffix) || hostAndPort.endsWith(suffix));
  }

  private Optional<URI> parseProxy(String variableName) {
    String url = getVariable(variableName);
    if (url.isEmpty()) {
      return Optional.empty();
    }
    try {
      URI proxy = new URI(url.contains("://") ? url : "http://" + url);
      if (proxy.getHost() != null
          && "http".equalsIgnoreCase(proxy.getScheme())
          && proxy.getPort() <= Character.MAX_VALUE) {
        return Optional.of(proxy);
      }
    } catch (URISyntaxException _) {
      // The message below omits the value, which may contain a password.
    }
    throw new BadInputException(
        variableName.toUpperCase(Locale.ROOT)
            + " must have the form http://[USER:PASSWORD@]HOST[:PORT]");
  }

  /** The lower-case variable takes precedence, as in Python and curl. */
  private String getVariable(String variableName) {
    String upperCaseValue = environment.getOrDefault(variableName.toUpperCase(Locale.ROOT), "");
    return environment.getOrDefault(variableName.toLowerCase(Locale.ROOT), upperCaseValue).strip();
  }

  private static List<Proxy> selectJvmProxies(URI targetUri) {
    ProxySelector selector = ProxySelector.getDefault();
    return selector == null ? DIRECT_CONNECTION : selector.select(targetUri);
  }

  private static Proxy toProxy(URI proxy) {
    int port = proxy.getPort() < 0 ? DEFAULT_PORT : proxy.getPort();
    return new Proxy(Proxy.Type.HTTP, new InetSocketAddress(proxy.getHost(), port));
  }
}
