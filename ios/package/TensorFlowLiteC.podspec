# Flutter's binding looks its functions up at run time, so the linker must keep those that nothing calls.
keep_functions = File.readlines(File.join(__dir__, 'functions.txt'), chomp: true).map { |name| "-Wl,-u,_#{name}" }

Pod::Spec.new do |s|
  s.name = 'TensorFlowLiteC'
  # Pods depend on one exact version of this one, so the Podfile may say which.
  s.version = ENV.fetch('TFLITE_VERSION', '2.17.0')
  s.summary = 'Serin @VERSION@ behind the TensorFlow Lite C API'
  s.authors = 'Serin'
  s.license = { :type => 'Apache-2.0', :file => 'THIRD_PARTY_NOTICES.txt' }
  s.homepage = "file://#{__dir__}"
  s.source = { :path => '.' }
  s.cocoapods_version = '>= 1.9.0'
  s.ios.deployment_target = '@MIN_IOS@'
  s.default_subspec = 'Core'

  s.subspec 'Core' do |core|
    core.vendored_frameworks = 'TensorFlowLiteC.xcframework'
    core.resource_bundles = { 'TensorFlowLiteC_Privacy' => ['PrivacyInfo.xcprivacy'] }
    core.user_target_xcconfig = { 'OTHER_LDFLAGS' => keep_functions.join(' ') }
  end

  %w[CoreML Metal].each do |name|
    s.subspec name do |delegate|
      delegate.dependency 'TensorFlowLiteC/Core'
      delegate.vendored_frameworks = "TensorFlowLiteC#{name}.xcframework"
    end
  end
end
