import CSerin
import Foundation

#if canImport(CoreVideo)
  import CoreVideo
#endif

/// A camera frame or a bitmap, for a `Pipeline`. It is checked when it is used.
public struct Frame: @unchecked Sendable {
  /// How a frame stores its pixels, at eight bits a sample.
  public struct Format: Hashable, Sendable {
    let code: SerinPixelFormat

    /// Red, green, blue, and a byte that is ignored.
    public static let rgba = Format(code: SERIN_PIXELS_RGBA)
    /// Blue, green, red, and a byte that is ignored.
    public static let bgra = Format(code: SERIN_PIXELS_BGRA)
    public static let rgb = Format(code: SERIN_PIXELS_RGB)
    public static let gray = Format(code: SERIN_PIXELS_GRAY)
    /// A plane of Y, then one of V and U pairs at half the width and height.
    public static let nv21 = Format(code: SERIN_PIXELS_NV21)
    /// A plane of Y, then one of U and V pairs at half the width and height.
    public static let nv12 = Format(code: SERIN_PIXELS_NV12)
    /// Planes of Y, U and V, the last two at half the width and height.
    public static let yuv420 = Format(code: SERIN_PIXELS_YUV420)
    /// Red, green, blue and alpha. What is transparent shows the pipeline's `background`.
    public static let rgbaUnpremultiplied = Format(code: SERIN_PIXELS_RGBA_UNPREMULTIPLIED)
    /// Blue, green, red and alpha.
    public static let bgraUnpremultiplied = Format(code: SERIN_PIXELS_BGRA_UNPREMULTIPLIED)
    /// Red, green and blue times alpha, and then alpha, as Core Graphics draws.
    public static let rgbaPremultiplied = Format(code: SERIN_PIXELS_RGBA_PREMULTIPLIED)
    /// Blue, green and red times alpha, and then alpha.
    public static let bgraPremultiplied = Format(code: SERIN_PIXELS_BGRA_PREMULTIPLIED)
  }

  /// The colours that the numbers of a YUV frame stand for. Y runs from 16 to 235 in video, and else from 0 to 255.
  public struct YuvColor: Hashable, Sendable {
    let code: SerinYuvColor

    public static let bt601Video = YuvColor(code: SERIN_YUV_BT601_VIDEO)
    public static let bt601Full = YuvColor(code: SERIN_YUV_BT601_FULL)
    public static let bt709Video = YuvColor(code: SERIN_YUV_BT709_VIDEO)
    public static let bt709Full = YuvColor(code: SERIN_YUV_BT709_FULL)
  }

  /// One plane of a frame.
  public struct Plane: Sendable {
    let data: Data
    let rowStride: Int
    let pixelStride: Int

    /// The strides are the bytes from one row and from one pixel to the next; zero means no gaps.
    public init(_ data: Data, rowStride: Int = 0, pixelStride: Int = 0) {
      self.data = data
      self.rowStride = rowStride
      self.pixelStride = pixelStride
    }
  }

  /// The clockwise turn that makes the picture upright, a multiple of 90 degrees.
  public var rotation: Int
  /// Whether left and right change places after the turn, as in a front camera's preview.
  public var isMirrored = false
  /// The only part to use, in pixels of the upright picture.
  public var crop: (x: Range<Int>, y: Range<Int>)?
  public var color = YuvColor.bt601Video
  /// Change it for a pixel buffer that has alpha but does not say so.
  public var format: Format

  private let width: Int
  private let height: Int
  private let lendPlanes: (Loans) throws -> [SerinPlane]

  /// Give every plane of the format, or one in which the others follow the first.
  public init(_ format: Format, width: Int, height: Int, planes: [Plane], rotation: Int = 0) {
    (self.format, self.width, self.height, self.rotation) = (format, width, height, rotation)
    lendPlanes = { loans in
      planes.map {
        SerinPlane(
          data: loans.bytes($0.data), size: $0.data.count, row_stride: $0.rowStride, pixel_stride: $0.pixelStride)
      }
    }
  }

  func toNative(_ loans: Loans) throws -> SerinFrame {
    let given = try lendPlanes(loans)
    guard given.count <= 3, crop?.x.isEmpty != true, crop?.y.isEmpty != true else {
      throw SerinError(kind: .invalidArgument, message: "a frame has at most three planes, and its crop is not empty")
    }
    let planes = given + repeatElement(SerinPlane(), count: 3)
    return SerinFrame(
      format: format.code, width: width, height: height, planes: (planes[0], planes[1], planes[2]),
      rotation: Int32(rotation % 360), mirrored: isMirrored ? 1 : 0,
      crop: crop.map { ($0.x.lowerBound, $0.y.lowerBound, $0.x.upperBound, $0.y.upperBound) } ?? (0, 0, 0, 0),
      color: color.code)
  }
}

#if canImport(CoreVideo)
  extension Frame {
    /// A pixel buffer, with no copy. It is locked for reading during each run that gets it.
    public init(_ buffer: CVPixelBuffer, rotation: Int = 0) throws {
      let type = CVPixelBufferGetPixelFormatType(buffer)
      let formats: [OSType: (format: Format, isFullRange: Bool)] = [
        kCVPixelFormatType_32BGRA: (.bgra, true),
        kCVPixelFormatType_32RGBA: (.rgba, true),
        kCVPixelFormatType_24RGB: (.rgb, true),
        kCVPixelFormatType_OneComponent8: (.gray, true),
        kCVPixelFormatType_420YpCbCr8BiPlanarVideoRange: (.nv12, false),
        kCVPixelFormatType_420YpCbCr8BiPlanarFullRange: (.nv12, true),
        kCVPixelFormatType_420YpCbCr8Planar: (.yuv420, false),
        kCVPixelFormatType_420YpCbCr8PlanarFullRange: (.yuv420, true),
      ]
      guard let known = formats[type] else {
        throw SerinError(kind: .unsupported, message: "the pixel buffer's format, \(type), is not 8-bit RGB or 4:2:0")
      }
      let attachments = CVBufferGetAttachments(buffer, .shouldPropagate) as? [String: Any]
      let matrix = attachments?[kCVImageBufferYCbCrMatrixKey as String] as? String
      self.rotation = rotation
      let alphaMode = attachments?[kCVImageBufferAlphaChannelModeKey as String] as? String
      if alphaMode == (kCVImageBufferAlphaChannelMode_PremultipliedAlpha as String) {
        format = [Format.rgba: Format.rgbaPremultiplied, .bgra: .bgraPremultiplied][known.format] ?? known.format
      } else if alphaMode == (kCVImageBufferAlphaChannelMode_StraightAlpha as String) {
        format = [Format.rgba: Format.rgbaUnpremultiplied, .bgra: .bgraUnpremultiplied][known.format] ?? known.format
      } else {
        format = known.format
      }
      width = CVPixelBufferGetWidth(buffer)
      height = CVPixelBufferGetHeight(buffer)
      lendPlanes = { loans in
        guard CVPixelBufferLockBaseAddress(buffer, .readOnly) == kCVReturnSuccess else {
          throw SerinError(kind: .invalidArgument, message: "the pixel buffer cannot be locked for reading")
        }
        loans.onReturn { _ = CVPixelBufferUnlockBaseAddress(buffer, .readOnly) }
        func plane(_ start: UnsafeMutableRawPointer?, _ stride: Int, _ rows: Int) -> SerinPlane {
          SerinPlane(data: UnsafeRawPointer(start), size: stride * rows, row_stride: stride, pixel_stride: 0)
        }
        guard CVPixelBufferIsPlanar(buffer) else {
          let start = CVPixelBufferGetBaseAddress(buffer)
          return [plane(start, CVPixelBufferGetBytesPerRow(buffer), CVPixelBufferGetHeight(buffer))]
        }
        return (0..<CVPixelBufferGetPlaneCount(buffer)).map { index in
          plane(
            CVPixelBufferGetBaseAddressOfPlane(buffer, index), CVPixelBufferGetBytesPerRowOfPlane(buffer, index),
            CVPixelBufferGetHeightOfPlane(buffer, index))
        }
      }
      if matrix == (kCVImageBufferYCbCrMatrix_ITU_R_709_2 as String) {
        color = known.isFullRange ? .bt709Full : .bt709Video
      } else {
        color = known.isFullRange ? .bt601Full : .bt601Video
      }
    }
  }
#endif
