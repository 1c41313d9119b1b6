import java.io.IOException;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.crypto.key.KeyProviderDelegationTokenExtension;
import org.apache.hadoop.crypto.key.KeyProviderFactory;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.security.token.TokenIdentifier;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.TimelineClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.util.ConverterUtils;

/**
 * Delegation tokens, each as the text that a URL would hold. "manager", "hdfs", "timeline" and
 * "keys" print a new one for a renewer; "renew" and "cancel" take one; "client" prints the one
 * for the master of an application.
 */
final class Tokens extends Configured implements Tool {
  static Token<TokenIdentifier> parse(String text) throws IOException {
    var token = new Token<TokenIdentifier>();
    token.decodeFromUrlString(text);
    return token;
  }

  @Override
  public int run(String[] args) throws Exception {
    switch (args[0]) {
      case "renew" -> System.out.println(parse(args[1]).renew(getConf()));
      case "cancel" -> parse(args[1]).cancel(getConf());
      default -> System.out.println(issue(args[0], args[1]).encodeToUrlString());
    }
    return 0;
  }

  private Token<?> issue(String issuer, String renewer) throws Exception {
    switch (issuer) {
      case "hdfs":
        return FileSystem.get(getConf()).getDelegationToken(renewer);
      case "keys":
        getConf().set("hadoop.security.key.provider.path", getConf().get("conformance.key-server"));
        var provider = KeyProviderFactory.getProviders(getConf()).get(0);
        return KeyProviderDelegationTokenExtension.createKeyProviderDelegationTokenExtension(provider)
            .addDelegationTokens(renewer, new Credentials())[0];
      case "timeline":
        getConf().setBoolean("yarn.timeline-service.enabled", true);
        try (var client = TimelineClient.createTimelineClient()) {
          client.init(getConf());
          client.start();
          return client.getDelegationToken(renewer);
        }
      default:
        try (var client = YarnClient.createYarnClient()) {
          client.init(getConf());
          client.start();
          var token =
              issuer.equals("client")
                  ? client.getApplicationReport(ApplicationId.fromString(renewer)).getClientToAMToken()
                  : client.getRMDelegationToken(new Text(renewer));
          return ConverterUtils.convertFromYarn(token, ClientRMProxy.getRMDelegationTokenService(getConf()));
        }
    }
  }
}
