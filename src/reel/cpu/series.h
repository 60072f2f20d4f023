// The constants of the vectors' transcendental functions.
//
// Each polynomial is a weighted least-squares fit at Chebyshev nodes, listed from the constant term up. With its
// coefficients as rounded here, it adds less than an ulp to the function that uses it.
#pragma once
#include <array>

namespace reel::cpu {

template <class T>
struct Series;

template <>
struct Series<float> {
  // Each of these is the sum of its parts.
  static constexpr std::array kLn2{0.693147182F, -1.90465421e-09F};
  static constexpr std::array kLog10Of2{0.30103001F, -1.43209888e-08F};
  static constexpr std::array kTwoThirds{0.666666687F, -1.98682155e-08F};
  static constexpr std::array kHalfPi{1.57079637F, -4.37113883e-08F, -1.71512451e-15F};

  static constexpr float kExpLimit = 105;    ///< Beyond this, exp is 0 or infinite with room to spare.
  static constexpr float kExpm1Limit = 89;   ///< Beyond this, exp is infinite; up to it, exp / 4 is not.
  static constexpr float kAngleLimit = 1e5;  ///< Up to this, three parts of pi reduce an angle well enough.
  static constexpr float kErfLimit = 4;      ///< From here on, erf rounds to 1.

  /// (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
  static constexpr std::array kExp{0.49999997F, 0.16666542F, 0.0416675285F, 0.00836669281F, 0.00138621533F};
  /// (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, in s^2, for |s| <= 3 - sqrt(8).
  static constexpr std::array kAtanh{0.400001585F, 0.285465658F, 0.234308138F};
  /// (sin(r) - r) / r^3 and (cos(r) - 1) / r^2, in r^2, for |r| <= pi / 4.
  static constexpr std::array kSin{-0.166666538F, 0.00833209604F, -0.000195056287F};
  static constexpr std::array kCos{-0.5F, 0.0416666418F, -0.00138871418F, 2.44142193e-05F};
  /// (atan(t) - t) / t^3, in t^2, for |t| <= 1.
  static constexpr std::array kAtan{-0.333331436F,  0.19993566F,  -0.142093986F,  0.106595658F,
                                    -0.0753864795F, 0.043053396F, -0.0162714254F, 0.0028967883F};
  /// erf(x) / x - 1, in x^2, for |x| <= 1.
  static constexpr std::array kErf{0.128379166F,   -0.376126289F,    0.112836182F,   -0.0268551242F,
                                   0.00519072451F, -0.000803063624F, 7.91982093e-05F};
  /// log(erfc(x)), in x - 1, for x from 1 to the limit. Its error is weighted by erfc(x).
  static constexpr std::array kLogErfc{-1.84960556F,   -2.63896537F,    -0.84313035F,   -0.0414617173F,
                                       0.00983396452F, -0.00178882456F, 0.000176701418F};
  /// erf(k * kErfWidth + t), in t, for |t| <= kErfWidth / 2: by power of t, then by k. The last piece is constant.
  static constexpr float kErfWidth = 0.28125;
  static constexpr std::array<std::array<float, 16>, 6> kErfPieces{
      {{0, 0.309183717F, 0.57367444F, 0.767225683F, 0.888388216F, 0.953269839F, 0.982989728F, 0.994634569F,
        0.998537302F, 0.999656022F, 0.999930322F, 0.999987841F, 0.999998212F, 0.999999762F, 1, 1},
       {1.12837911F, 1.04256165F, 0.822321415F, 0.553700328F, 0.318273932F, 0.156178311F, 0.0654234812F, 0.0233959015F,
        0.00714231888F, 0.00186136703F, 0.000414112525F, 7.8649944e-05F, 1.27518288e-05F, 1.7649844e-06F,
        2.08547107e-07F, 0},
       {6.01148668e-06F, -0.293210894F, -0.462544531F, -0.467186421F, -0.358057767F, -0.219627112F, -0.110406525F,
        -0.0460643508F, -0.0160734784F, -0.00470578158F, -0.00115898589F, -0.000237476532F, -4.84908014e-05F,
        -5.39305029e-06F, -6.00790509e-06F, 0},
       {-0.376290649F, -0.29256916F, -0.100662552F, 0.0782042518F, 0.162455499F, 0.153842717F, 0.102396198F,
        0.0526571199F, 0.0217247047F, 0.00733015733F, 0.00204555597F, 0.00047553482F, 9.25475106e-05F, 1.513188e-05F,
        2.08402571e-06F, 0},
       {0.00172216038F, 0.137589201F, 0.181072727F, 0.122500017F, 0.0282764062F, -0.0344549417F, -0.0491742417F,
        -0.0363052227F, -0.0190117788F, -0.00799675286F, -0.00274779228F, -0.000901400868F, 7.5227319e-05F,
        -6.9025642e-05F, 0.000205446966F, 0},
       {0.106348634F, 0.0729902238F, -0.0100835189F, -0.0636917278F, -0.0612419695F, -0.0266574025F, 0.00255991751F,
        0.0128076309F, 0.0106373979F, 0.00562401861F, 0.00220637792F, 0.000677665405F, 0.000167339822F, 3.37322526e-05F,
        5.60613626e-06F, 0}}};
};

template <>
struct Series<double> {
  static constexpr std::array kLn2{0.6931471805599453, 2.3190468138462996e-17};
  static constexpr std::array kLog10Of2{0.3010299956639812, -2.8037281277851704e-18};
  static constexpr std::array kTwoThirds{0.6666666666666666, 3.700743415417188e-17};
  static constexpr std::array kHalfPi{1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33};

  static constexpr double kExpLimit = 747;
  static constexpr double kExpm1Limit = 710;
  static constexpr double kAngleLimit = 1e9;
  static constexpr double kErfLimit = 6;

  static constexpr std::array kExp{0.5,
                                   0.16666666666666677,
                                   0.0416666666666666,
                                   0.008333333333321443,
                                   0.001388888888892834,
                                   0.00019841269886569483,
                                   2.48015872276155e-05,
                                   2.755724377747059e-06,
                                   2.75573617867872e-07,
                                   2.5109185537090624e-08,
                                   2.0886682225859146e-09};
  static constexpr std::array kAtanh{0.4000000000000241,  0.28571428570033514, 0.2222222253071512, 0.18181783485223324,
                                     0.15386795807267184, 0.13255960459389834, 0.13204000988082862};
  static constexpr std::array kSin{-0.1666666666666662,    0.008333333333319776,   -0.0001984126982769009,
                                   2.7557312952595676e-06, -2.505064156639599e-08, 1.5889997137983744e-10};
  static constexpr std::array kCos{-0.5,
                                   0.041666666666666574,
                                   -0.001388888888886986,
                                   2.480158728686302e-05,
                                   -2.7557313603606467e-07,
                                   2.0875622221127133e-09,
                                   -1.1354442805392834e-11};
  static constexpr std::array kAtan{
      -0.3333333333333305,    0.19999999999948692,   -0.14285714282430603,    0.11111111003070195,
      -0.0909090693678928,    0.07692279100141299,   -0.06666398235341969,    0.058804942151619084,
      -0.052533727404148904,  0.047218377835664356,  -0.042179326042472626,   0.03661692747729366,
      -0.029864802953788634,  0.021937452830495575,  -0.013856385857044714,   0.007165514669847387,
      -0.0028690958592097996, 0.0008257741139984883, -0.00015096691227748673, 1.3106194819062978e-05};
  static constexpr std::array kErf{0.12837916709551256,     -0.3761263890318347,    0.11283791670943219,
                                   -0.026866170643026575,   0.005223977605729017,   -0.0008548325919650351,
                                   0.00012055293465187195,  -1.492471250893426e-05, 1.6447154860430853e-06,
                                   -1.6206608295934612e-07, 1.3712628546197462e-08, -7.783071541978582e-10};
  static constexpr std::array kLogErfc{-1.8496055099332482,     -2.638967514234781,      -0.8431072563592646,
                                       -0.04156109802694058,    0.010033825191798285,    -0.0019779012674996043,
                                       0.00023731656731689518,  2.6296112044454945e-05,  -2.7198768259861997e-05,
                                       9.67131081201606e-06,    -2.1320383861971878e-06, 2.0497698849340781e-07,
                                       5.788550364171613e-08,   -3.333189795125971e-08,  8.50072409669071e-09,
                                       -1.3156452767381179e-09, 1.189462052070652e-10,   -4.846824534362635e-12};
};

}  // namespace reel::cpu
