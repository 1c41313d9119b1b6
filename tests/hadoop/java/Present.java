import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.client.ClientRMProxy;

/** Registers as a master with a token. Arguments: TOKEN, and "altered" to change its password first. */
final class Present extends Configured implements Tool {
  @Override
  public int run(String[] args) throws Exception {
    var token = new Token<>();
    token.decodeFromUrlString(args[0]);
    if (args.length > 1) {
      token.getPassword()[0] ^= 1;
    }
    var bearer = UserGroupInformation.createRemoteUser("bearer");
    token.setService(ClientRMProxy.getAMRMTokenService(getConf()));
    bearer.addToken(token);
    PrivilegedExceptionAction<ApplicationMasterProtocol> connect =
        () -> ClientRMProxy.createRMProxy(getConf(), ApplicationMasterProtocol.class);
    bearer.doAs(connect).registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));
    return 0;
  }
}
