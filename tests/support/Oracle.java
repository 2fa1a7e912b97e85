// What ImageJ and Java2D fill. Each command writes one byte a pixel, and one plane a shape.
//
//   draw FOLDER COUNT       saves seeded ROIs of every kind
//   imagej SIDE FILE...     fills ROI files
//   java2d SIDE             fills a shape for each line of input: "x y x y ...; x y ..."
import ij.gui.*;
import ij.io.*;
import ij.process.*;
import java.awt.Graphics2D;
import java.awt.geom.*;
import java.awt.image.*;
import java.util.*;

public class Oracle {
  static final Random random = new Random(0);

  static float number(double low, double high, boolean whole) {
    final double value = low + (high - low) * random.nextDouble();
    return whole ? Math.round(value) : (float) value;
  }

  static PolygonRoi polygon(boolean whole, int type) {
    final FloatPolygon points = new FloatPolygon();
    for (int left = 4 + random.nextInt(9); left > 0; --left)
      points.addPoint(number(-9, 70, whole), number(-9, 70, whole));
    if (!whole) return new PolygonRoi(points, type);
    return new PolygonRoi(new java.awt.Polygon(toInts(points.xpoints), toInts(points.ypoints),
                                               points.npoints), type);
  }

  static int[] toInts(float[] values) {
    final int[] all = new int[values.length];
    Arrays.setAll(all, i -> (int) values[i]);
    return all;
  }

  static Roi shape(int kind, boolean whole) {
    final float x = number(-6, 30, whole), y = number(-6, 30, whole);
    final float w = number(14, 40, whole), h = number(14, 40, whole);
    switch (kind) {
      case 0: return whole ? new Roi((int) x, (int) y, (int) w, (int) h) : new Roi(x, y, w, h);
      case 1:
        return whole ? new OvalRoi((int) x, (int) y, (int) w, (int) h) : new OvalRoi(x, y, w, h);
      case 2: return new Roi((int) x, (int) y, (int) w, (int) h, 1 + random.nextInt(30));
      case 3: return new EllipseRoi(x, y, x + w, y + h, number(0.3, 1, false));
      case 4: return new RotatedRectRoi(x, y, x + w, y + h, number(4, 20, whole));
      case 5: return polygon(whole, Roi.POLYGON);
      case 6: return polygon(whole, Roi.FREEROI);
      case 7: return new ShapeRoi(polygon(whole, Roi.POLYGON)).xor(new ShapeRoi(shape(1, whole)));
      case 8: return new ShapeRoi(new Ellipse2D.Float(x, y, w, h)).not(new ShapeRoi(shape(4, whole)))
                         .or(new ShapeRoi(new Roi(50, 50, 9, 9)));
      default:
        final PolygonRoi smooth = polygon(whole, whole ? Roi.POLYGON : Roi.FREEROI);
        smooth.fitSpline();
        return smooth;
    }
  }

  static byte[] fillRoi(int side, String file) {
    final ByteProcessor plane = new ByteProcessor(side, side);
    final Roi roi = RoiDecoder.open(file);
    if (roi.isArea()) {
      for (final java.awt.Point point : roi.getContainedPoints()) plane.putPixel(point.x, point.y, 1);
    }
    return (byte[]) plane.getPixels();
  }

  // As QuPath's exports call it, with no rendering hint.
  static byte[] fillPath(int side, String line) {
    final Path2D path = new Path2D.Double(Path2D.WIND_EVEN_ODD);
    for (final String ring : line.split(";")) {
      final double[] v =
          Arrays.stream(ring.trim().split(" ")).mapToDouble(Double::parseDouble).toArray();
      path.moveTo(v[0], v[1]);
      for (int i = 2; i < v.length; i += 2) path.lineTo(v[i], v[i + 1]);
      path.closePath();
    }
    final BufferedImage image = new BufferedImage(side, side, BufferedImage.TYPE_BYTE_GRAY);
    image.createGraphics().fill(path);
    return ((DataBufferByte) image.getRaster().getDataBuffer()).getData();
  }

  public static void main(String[] words) throws Exception {
    if (words[0].equals("draw")) {
      for (int i = 0; i < Integer.parseInt(words[2]); ++i)
        RoiEncoder.save(shape(i % 10, i / 10 % 2 == 0), String.format("%s/%03d.roi", words[1], i));
    } else if (words[0].equals("imagej")) {
      for (int i = 2; i < words.length; ++i)
        System.out.write(fillRoi(Integer.parseInt(words[1]), words[i]));
    } else {
      for (final Scanner lines = new Scanner(System.in); lines.hasNextLine();)
        System.out.write(fillPath(Integer.parseInt(words[1]), lines.nextLine()));
    }
    System.out.flush();
  }
}
