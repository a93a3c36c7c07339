#pragma once

#include <core/xmipp_program.h>

#include "recfourier/plugin/options.hpp"

// The interface of Xmipp's reconstruction programs belongs to xmipp3, and xmippCore can be had without it.
#if __has_include(<reconstruction/recons.h>)
#include <reconstruction/recons.h>
#else
class FileName;
class ProgReconsBase : public virtual XmippProgram {
 public:
  virtual void setIO(const FileName& input, const FileName& output) = 0;
};
#endif

namespace recfourier::xmipp {

/// The reconstruction as an Xmipp program, with Xmipp's defaults. Every failure is an XmippError.
class Program : public ProgReconsBase {
 public:
  Program();

  void defineParams() override;
  void readParams() override;
  /// Replaces -i and -o. Call it between read() and run().
  void setIO(const FileName& input, const FileName& output) override;
  void run() override;

  /// Called between the steps of run(). Override it and throw to cancel, which leaves no output.
  virtual void poll() {}

 private:
  Options options_;
};

}  // namespace recfourier::xmipp
