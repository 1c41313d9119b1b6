import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicReference;
import javax.xml.parsers.DocumentBuilderFactory;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CommonConfigurationKeys;
import org.apache.hadoop.http.HttpServer2;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacitySchedulerConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairSchedulerConfiguration;

/**
 * Writes the keys that Hadoop's manager knows to the file "keys", and its default files as site
 * files, in the working folder.
 */
public final class Keys {
  private static final Class<?>[] CONSTANTS = {
    YarnConfiguration.class,
    CommonConfigurationKeys.class,
    HttpServer2.class,
    CapacitySchedulerConfiguration.class,
    FairSchedulerConfiguration.class,
  };
  private static final String KEY = "(yarn|hadoop|ipc|net|rpc|security)\\.\\S*[^.\\s-]";

  private Keys() {}

  public static void main(String[] args) throws Exception {
    var keys = new TreeSet<String>();
    for (Class<?> type : CONSTANTS) {
      addConstants(type, keys);
    }
    // Some constants are only the beginnings of others.
    var all = new TreeSet<>(keys);
    keys.removeIf(key -> String.valueOf(all.ceiling(key + ".")).startsWith(key + "."));
    keys.addAll(deprecated().keySet().stream().map(String::valueOf).toList());
    for (String name : new String[] {"core", "yarn"}) {
      Path site = Path.of(name + "-site.xml");
      Files.copy(ClassLoader.getSystemResourceAsStream(name + "-default.xml"), site);
      var file = DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(site.toFile());
      var names = file.getElementsByTagName("name");
      for (int at = 0; at < names.getLength(); at++) {
        keys.add(names.item(at).getTextContent().trim());
      }
    }
    Files.write(Path.of("keys"), keys);
  }

  private static void addConstants(Class<?> type, TreeSet<String> keys) throws Exception {
    for (Field field : type.getDeclaredFields()) {
      boolean isConstant = Modifier.isStatic(field.getModifiers()) && field.trySetAccessible();
      if (isConstant
          && field.get(null) instanceof String text
          && text.matches(KEY)
          && !field.getName().endsWith("_ATTRIBUTE")) {
        keys.add(text);
      }
    }
    if (type.getSuperclass() != Object.class) {
      addConstants(type.getSuperclass(), keys);
    }
  }

  private static Map<?, ?> deprecated() throws Exception {
    Field field = Configuration.class.getDeclaredField("deprecationContext");
    field.setAccessible(true);
    Object context = ((AtomicReference<?>) field.get(null)).get();
    Method getter = context.getClass().getDeclaredMethod("getDeprecatedKeyMap");
    getter.setAccessible(true);
    return (Map<?, ?>) getter.invoke(context);
  }
}
